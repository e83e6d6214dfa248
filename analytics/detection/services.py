"""Well-known domains. They are defaults of thresholds, so a tenant can change them."""

# These send in their users' names, from an address that only their own servers can use.
NOTIFIERS = [
    *("adobe.com", "adobesign.com", "atlassian.net", "box.com", "docusign.com", "docusign.net"),
    *("dropbox.com", "github.com", "gitlab.com", "google.com", "hellosign.com", "intuit.com"),
    *("linkedin.com", "microsoft.com", "paypal.com", "sharepointonline.com", "slack.com"),
    *("wetransfer.com", "xero.com", "zoom.us"),
]

# People are used to typing a password here.
LOGIN_BRANDS = [
    *("adobe.com", "amazon.com", "apple.com", "box.com", "docusign.com", "docusign.net"),
    *("dropbox.com", "facebook.com", "github.com", "gmail.com", "google.com", "gosuslugi.ru"),
    *("icloud.com", "linkedin.com", "live.com", "mail.ru", "microsoft.com", "microsoft365.com"),
    *("microsoftonline.com", "office.com", "office365.com", "okta.com", "onedrive.com"),
    *("outlook.com", "paypal.com", "salesforce.com", "sberbank.ru", "sharepoint.com"),
    *("slack.com", "wetransfer.com", "yandex.ru", "zoom.us"),
]
