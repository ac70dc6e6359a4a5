"""Print, as JSON, figures that must not depend on pandas' version.

`survey.py write FOLDER` first saves runs there, with gaps in their columns. `survey.py read FOLDER` opens another's.
"""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from helpers import noisy

import squad_workbench as sw

RULES = [
    "topic",
    "topic != 'bees'",
    "topic.isna()",
    "topic.fillna('').str.contains('bee') or answerable",
    "not question.str.startswith('Wh')",
    "checked",
    "overlap",
    "cause",
]


def gappy_questions():
    rows = [
        {
            "id": question.id,
            "title": question.title,
            "question": question.question,
            "context": question.context,
            "answers": [answer.text for answer in question.answers],
            "topic": ["bees", None, "None"][number % 3],
            "checked": [True, False, None, True][number % 4],
        }
        for number, question in enumerate(sw.sample())
    ]
    return sw.load_questions(pd.DataFrame(rows))


def write(questions, folder):
    rows = [
        {
            "id": question.id,
            "prediction": question.answers[0].text if question.answers and number % 5 else "",
            "question": question.question if number % 7 else None,
            "context": question.context,
            "finish": ["stop", None, "nan"][number % 3],
            "error": None,
        }
        for number, question in enumerate(questions)
    ]
    sw.load_predictions(rows).save(folder / "imported")
    noisy(0).save(folder / "n-best")
    sw.threshold(questions, noisy(1)).save(folder / "tuned")
    sw.ensemble(questions, [noisy(0), noisy(1), folder / "imported"]).save(folder / "voted")


def plain(frame):
    return json.loads(frame.to_json(orient="split", double_precision=6))


def survey(questions, folder):
    found = {"fingerprint": questions.fingerprint}
    for path in sorted(folder.iterdir()):
        run = sw.load_predictions(path)
        found[f"{path.name}: questions"] = run.info.get("questions")
        found[f"{path.name}: table"] = plain(run.table)
        found[f"{path.name}: candidates"] = plain(run.candidates)
        found[f"{path.name}: outcomes"] = plain(sw.outcomes(questions, run))
        scores = sw.evaluate(questions, run).items()  # SciPy's releases differ in an interval's last digits.
        found[f"{path.name}: scores"] = str({k: round(v, 8) if isinstance(v, float) else v for k, v in scores})
    found["comparison"] = str(sw.compare(questions, folder / "voted", folder / "imported"))
    for rule in RULES:
        found[f"slices by {rule}"] = plain(sw.slices(questions, folder / "voted", rule))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.WorkbenchWarning)
    warnings.filterwarnings("error", category=FutureWarning, module="squad_workbench")
    action, folder, questions = sys.argv[1], Path(sys.argv[2]), gappy_questions()
    if action == "write":
        write(questions, folder)
    print(json.dumps(survey(questions, folder)))
