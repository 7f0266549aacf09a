"""Sends each way in ways.json to the database at the URL in the argument, and prints what came back.

A way has a message on each line. It is sent as simple queries, as extended ones, and in one pipeline.
"""

import contextlib
import json
import pathlib
import sys

import psycopg


def attempt(db, statement, prepare):
    try:
        cursor = db.execute(statement, prepare=prepare)
        return cursor.fetchall() if cursor.description else "done"
    except psycopg.Error as error:
        return type(error).__name__


for way in json.loads(pathlib.Path("ways.json").read_text()):
    for manner in ["simple", "extended", "pipeline"]:
        answers = []
        db = psycopg.connect(sys.argv[1], autocommit=True, options="-c default_transaction_read_only=off")
        with contextlib.suppress(psycopg.Error), db.pipeline() if manner == "pipeline" else contextlib.nullcontext():
            for statement in way.split("\n"):
                answers.append(attempt(db, statement, prepare=manner == "extended"))
        db.close()
        print(manner, answers)
