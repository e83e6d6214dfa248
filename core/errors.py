class UserError(Exception):
    """Something its user can mend. The message names the cause and is shown without a trace."""
