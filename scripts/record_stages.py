"""Record each stage's source hashes in stages.json. `make stages` runs this after the golden tests pass."""

from saltlib.files import write_json
from saltlib.pipeline import stage_versions

if __name__ == "__main__":
    table = stage_versions.read_stage_table()
    for name, row in table.items():
        row["text_hash"] = stage_versions.compute_text_hash(name)
        row["syntax_hash"] = stage_versions.compute_syntax_hash(name)
    write_json(stage_versions.TABLE_PATH, table)
