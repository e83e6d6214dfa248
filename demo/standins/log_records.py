"""A happening, as each log writes it. None where that log does not record it."""

import uuid
from typing import Any

from demo.standins.world import Happening, digest
from ingestion.providers.values import stamp

Record = dict[str, Any]
SIGN_IN_CODES = {"sign_in": 0, "bad_password": 50126}
BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Edg/140.0"


def google_report(event: Happening, application: str) -> Record | None:
    account_logs = ("login", "user_accounts")
    logs, name, parameters = {
        "sign_in": (("login",), "login_success", {"login_type": "google_password"}),
        "bad_password": (
            ("login",),
            "login_failure",
            {"login_failure_type": "login_failure_invalid_password"},
        ),
        "password_change": (account_logs, "password_edit", {}),
        "forwarding": (
            account_logs,
            "email_forwarding_out_of_domain",
            {"email_forwarding_destination_address": event.detail},
        ),
        "consent": (
            ("token",),
            "authorize",
            {"app_name": event.detail, "client_id": digest(event.detail)[:21], "scope": ["openid"]},
        ),
        "role": (("admin",), "ASSIGN_ROLE", {"ROLE_NAME": event.detail, "USER_EMAIL": event.actor}),
        "download": (
            ("drive",),
            "download",
            {"doc_title": event.detail, "doc_id": digest(event.detail)[:33]},
        ),
    }[event.kind]
    if application not in logs:
        return None
    listed = [
        {"name": key, "multiValue" if isinstance(value, list) else "value": value}
        for key, value in dict(parameters).items()  # type: ignore[call-overload]
    ]
    return {
        "kind": "admin#reports#activity",
        "id": {
            "time": f"{event.at:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z",
            "uniqueQualifier": str(-int(digest(event, application)[:15], 16)),
            "applicationName": application,
        },
        "actor": {"email": event.actor},
        "ipAddress": event.ip,
        "networkInfo": {"ipAsn": [64500], "regionCode": event.place[0]},
        "events": [{"name": name} | ({"parameters": listed} if listed else {})],
    }


def graph_sign_in(event: Happening) -> Record | None:
    if event.kind not in SIGN_IN_CODES:
        return None
    country, city, latitude, longitude = event.place
    return {
        "id": _guid(event),
        "createdDateTime": stamp(event.at),
        "userPrincipalName": event.actor,
        "appDisplayName": "OfficeHome",
        "ipAddress": event.ip,
        "isInteractive": True,
        "status": {"errorCode": SIGN_IN_CODES[event.kind], "failureReason": None},
        "deviceDetail": {"operatingSystem": "Windows10", "browser": "Edge 140.0.0"},
        "location": {
            "city": city,
            "countryOrRegion": country,
            "geoCoordinates": {"latitude": latitude, "longitude": longitude},
        },
    }


def graph_directory_audit(event: Happening) -> Record | None:
    names = {
        "consent": "Consent to application",
        "role": "Add member to role",
        "password_change": "Change user password",
    }
    if event.kind not in names:
        return None
    return {
        "id": f"Directory_{_guid(event)}",
        "activityDisplayName": names[event.kind],
        "activityDateTime": f"{event.at:%Y-%m-%dT%H:%M:%S.%f}0Z",
        "result": "success",
        "initiatedBy": {
            "app": None,
            "user": {"userPrincipalName": event.actor, "ipAddress": event.ip},
        },
        "targetResources": [{"id": digest(event.detail)[:32], "displayName": event.detail or None}],
    }


def audit_record(event: Happening, content_type: str) -> Record | None:
    fields: Record
    if event.kind in SIGN_IN_CODES:
        fields = {
            "Workload": "AzureActiveDirectory",
            "Operation": "UserLoggedIn" if event.kind == "sign_in" else "UserLoginFailed",
            "ErrorNumber": str(SIGN_IN_CODES[event.kind]),
            "ExtendedProperties": [{"Name": "UserAgent", "Value": BROWSER}],
        }
    elif event.kind == "forwarding":
        address = event.detail and f"smtp:{event.detail}"
        fields = {
            "Workload": "Exchange",
            "Operation": "Set-Mailbox",
            "ClientIP": f"{event.ip}:51515",
            "Parameters": [{"Name": "ForwardingSmtpAddress", "Value": address}],
        }
    elif event.kind == "download":
        fields = {"Workload": "SharePoint", "Operation": "FileDownloaded", "ObjectId": event.detail}
    else:
        return None
    usual = {
        "Id": _guid(event),
        "CreationTime": stamp(event.at).rstrip("Z"),
        "UserId": event.actor,
        "ClientIP": event.ip,
        "ResultStatus": "Success",
    }
    return usual | fields if content_type == f"Audit.{fields['Workload']}" else None


def _guid(event: Happening) -> str:
    return str(uuid.UUID(event.id[:32]))
