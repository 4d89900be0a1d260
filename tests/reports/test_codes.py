from pydicom.sr._concepts_dict import concepts

from cadnode.reports import _codes


def test_standard_codes_mean_what_pydicoms_copy_of_the_standard_says():
    meanings = {}
    for scheme in ("DCM", "SCT"):
        for entry in concepts[scheme].values():
            for value, (meaning, _) in entry.items():
                meanings.setdefault((value, scheme), set()).add(meaning.lower().replace("\u200b", ""))
    ours = [
        c for item in vars(_codes).values() for c in (item.values() if isinstance(item, dict) else [item])
    ]
    ours = [c for c in ours if isinstance(c, _codes.Concept) and c.scheme in ("DCM", "SCT")]
    assert len(ours) > 80
    assert [(c, meanings.get(c[:2])) for c in ours if c.meaning.lower() not in meanings.get(c[:2], ())] == []
