"""Airflow 3 DAGs for Landfall's Apify stages, one a stage.

The stages talk only through MySQL, so no task waits for another. Workers need the LANDFALL_* settings
in their environment, or in a .env file in AIRFLOW_LANDFALL_HOME, beside landfall.config.js.
"""

import os

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

LANDFALL = os.environ.get("AIRFLOW_LANDFALL_COMMAND", "landfall")
HOME = os.environ.get("AIRFLOW_LANDFALL_HOME", os.path.expanduser("~"))

SCHEDULES = {
    "scrape incremental": "*/30 * * * *",
    "scrape full": "10 3 * * 1",
    "enrich details": "5-59/10 * * * *",
    "enrich info": "20 4 * * *",
}

for command, schedule in SCHEDULES.items():
    name = command.replace(" ", "_")
    with DAG(
        dag_id=f"landfall_{name}",
        schedule=schedule,
        start_date=pendulum.datetime(2025, 1, 1, tz="Europe/Vienna"),
        catchup=False,
        max_active_runs=1,
        tags=["landfall"],
    ):
        BashOperator(
            task_id=name,
            bash_command=f"{LANDFALL} {command} --json",
            cwd=HOME,
            # A retry after a run that failed would pay for another. The next turn resumes one that is still open.
            retries=0,
        )
