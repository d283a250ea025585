"""The parts that a Word and an Excel file have alike (ECMA-376, part 2)."""

XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
SCHEMAS = "http://schemas.openxmlformats.org"
LINKS = f"{SCHEMAS}/officeDocument/2006/relationships"


def links(**targets: str) -> str:
    """The XML of a part's relationships, each under the name of its kind."""
    each = (
        f'<Relationship Id="rId{number}" Type="{LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    start = f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">'
    return f"{start}{''.join(each)}</Relationships>"


def content_types(parts: dict[str, str]) -> str:
    """The XML that gives the type of each part, such as "spreadsheetml.styles"."""
    overrides = "".join(
        f'<Override PartName="/{name}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.{kind}+xml"/>'
        for name, kind in parts.items()
    )
    return (
        f'<Types xmlns="{SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>'
    )
