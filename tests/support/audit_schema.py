"""The rules of DICOM PS3.15 A.5.1 for the elements of an audit message that the node uses."""

import re
from xml.etree.ElementTree import fromstring

ANY, SOME = ".*", ".+"
CODE = ("", {"csd-code": SOME, "codeSystemName": SOME, "originalText": SOME})
# Each element's children in order, and its attributes; a name that ends in ? is optional.
RULES = {
    "AuditMessage": (
        "EventIdentification (ActiveParticipant )+AuditSourceIdentification "
        "(ParticipantObjectIdentification )*",
        {},
    ),
    "EventIdentification": (
        "EventID (EventTypeCode )*(EventOutcomeDescription )?",
        {
            "EventActionCode?": "[CRUDE]",
            "EventDateTime": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
            "EventOutcomeIndicator": "0|4|8|12",
        },
    ),
    "ActiveParticipant": (
        "(RoleIDCode )*(MediaIdentifier )?",
        {"UserID": SOME, "UserIsRequestor": "true|false", "NetworkAccessPointTypeCode?": "[1-5]"}
        | dict.fromkeys(("AlternativeUserID?", "UserName?", "NetworkAccessPointID?"), ANY),
    ),
    "MediaIdentifier": ("MediaType ", {}),
    "AuditSourceIdentification": ("(AuditSourceTypeCode )*", {"AuditSourceID": SOME}),
    "AuditSourceTypeCode": ("", {"csd-code": "[1-9]"}),
    "ParticipantObjectIdentification": (
        "ParticipantObjectIDTypeCode ParticipantObject(Name|Query) (ParticipantObjectDetail )*"
        "(ParticipantObjectDescription )*",
        {
            "ParticipantObjectID": SOME,
            "ParticipantObjectTypeCode?": "[1-4]",
            "ParticipantObjectTypeCodeRole?": r"[1-9]|1\d|2[0-6]",
        },
    ),
    "ParticipantObjectDetail": ("", {"type": SOME, "value": "[A-Za-z0-9+/]*=?=?"}),
    "ParticipantObjectDescription": ("(SOPClass )*", {}),
    "SOPClass": ("(Instance )*", {"UID?": SOME, "NumberOfInstances": r"\d+"}),
    "Instance": ("", {"UID": SOME}),
    **dict.fromkeys(("EventOutcomeDescription", "ParticipantObjectName"), ("", {})),
    **dict.fromkeys(
        ("EventID", "EventTypeCode", "RoleIDCode", "MediaType", "ParticipantObjectIDTypeCode"), CODE
    ),
}


def valid(message):
    """The parsed message, once it has passed the rules."""
    root = fromstring(message)
    for element in root.iter():
        children, attributes = RULES[element.tag]
        assert re.fullmatch(children, "".join(f"{child.tag} " for child in element)), element.attrib
        assert {name for name in attributes if not name.endswith("?")} <= set(element.attrib), element.tag
        for name, value in element.items():
            assert re.fullmatch(attributes.get(name) or attributes[f"{name}?"], value), (name, value)
    return root
