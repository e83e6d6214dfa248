import sys

import pytest

from tests.support.network import OutsideAddress


# Only the audit event is raised: no socket is opened and no name is looked up.
@pytest.mark.parametrize(
    "event", [("socket.connect", None, ("192.0.2.1", 25)), ("socket.getaddrinfo", "mail.example")]
)
def test_the_suite_refuses_any_address_but_loopback(event):
    sys.audit("socket.connect", None, ("127.0.0.1", 25))
    with pytest.raises(OutsideAddress):
        sys.audit(*event)
