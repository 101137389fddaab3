# Added to the package's dagster.yaml.
storage:
  postgres:
    postgres_db:
      scheme: postgresql+psycopg2
      hostname: postgres
      username: curate
      password: {env: PGPASSWORD}
      db_name: dagster
