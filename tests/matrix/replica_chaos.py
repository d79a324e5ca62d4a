"""Two replicas on PostgreSQL, which share one Matrix device, and a real Synapse: all killed."""

from tests.matrix import chaos
from tests.postgres import Postgres

DEFAULT_SIZE = chaos.DEFAULT_SIZE


async def run(options, output_directory):
    with Postgres() as database:
        store_url = database.new_database(migrated=False)
        return await chaos.run(options, output_directory, store_url, replica_count=2)
