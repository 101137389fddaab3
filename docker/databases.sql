-- Dagster and MLflow both have tables named runs and alembic_version.
create database mlflow;
