"""Recognising the annotation formats that have no reader, to refuse them by name."""

import re

from yolov1_jax.data.files import head

JSON = (".json", ".jsonl", ".ndjson", ".vott", ".manifest")
TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
RECORDS = (".tfrecord", ".tfrecords", ".record")
ANNOTATIONS = (".xml", ".txt", ".mat", *JSON, *TABLES, *RECORDS)

_CONVERT = "Convert it to COCO JSON, Pascal VOC or YOLO"
_EXPORT = "Export as COCO JSON, Pascal VOC or YOLO"
_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
# A format's name, its suffixes, a pattern that its first bytes match, and what to do. The first that fits is taken.
FORMATS: list[tuple[str, str | tuple[str, ...], str, str]] = [
    ("CVAT's own XML", ".xml", r"<annotations>.*<(image|track|meta)\b", "Export as COCO, PASCAL VOC or YOLO"),
    ("LabelMe's XML", ".xml", r"\A(?!.*<bndbox>).*<polygon>.*<pt>", _CONVERT),
    ("dlib's XML", ".xml", r"<dataset>.*<box\b", _CONVERT),
    ("LabelMe's JSON", JSON, r'"shapes"\s*:\s*\[(.*"points"|\s*\].*"imagePath")', _CONVERT),
    ("Label Studio's JSON", JSON, r'"(rectanglelabels|polygonlabels)"', "Export as COCO, Pascal VOC XML or YOLO"),
    ("VoTT's JSON", JSON, r'"(asset|assets|sourceConnection)"\s*:', "Export as Pascal VOC"),
    ("Create ML's JSON", JSON, r'\A\s*\[.*"coordinates"\s*:', _EXPORT),
    ("VIA's JSON", JSON, r'"shape_attributes"', "Export as COCO"),
    ("Supervisely's JSON", JSON, r'"geometryType"', _EXPORT),
    ("Datumaro's JSON", JSON, r'"items"\s*:\s*\[.*"annotations"', _EXPORT),
    ("Open Images' CSV", ".csv", r"\A[^\n]*ImageID[^\n]*LabelName", _CONVERT),
    ("a CSV or other table", TABLES, r"", _EXPORT),
    ("a TFRecord", RECORDS, r"", _EXPORT),
    ("KITTI's text", ".txt", rf"\A\W*[A-Za-z]\S*( +{_NUMBER}){{14,15}} *(\r|\n|\Z)", _CONVERT),
    ("DOTA's text", ".txt", rf"(?m)^({_NUMBER} +){{8}}[A-Za-z]\S* +\d\s*$", _CONVERT),
    ("Keras YOLO's text", ".txt", r"\A[^\n]*\.\w{3,4} +\d+(,\d+){4}\b", _EXPORT),
]  # fmt: skip


def identify(file: str) -> str | None:
    """If a file is in one of these formats, a sentence that says which, and what to export in its place."""
    fitting = [format for format in FORMATS if file.lower().endswith(format[1])]
    start = head(file).decode("ascii", "ignore") if fitting else ""
    if file.lower().endswith(JSON) and re.search(r'"(file_name|category_id)"', start):  # COCO's, with extras
        return None
    for name, _, pattern, advice in fitting:
        if re.search(pattern, start, re.DOTALL):
            return f"It is {name}, which is not read. {advice}."
    return None
