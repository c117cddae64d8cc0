"""`redquake serve cluster`: primaries and their replicas, with a process for each node."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from redquake.cli.serve_folder import where_data_is
from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.address import EVERY_ADDRESS, Address
from redquake_reference.cluster import ClusterNode, StoredTable, first_tables
from redquake_reference.cluster.records import TABLE_FILE, TableFile
from redquake_reference.engine.config import Config
from redquake_reference.launch import Member, Stop, as_usage_error, run_system, system_ports, url
from redquake_reference.storage import RealDisk
from redquake_reference.storage.store import DATA_FILE

MAX_NODES = 64


def serve_cluster(
    bind: str, port: int, folder: Path | None, config: Config, primaries: int, replicas_each: int
) -> None:
    count = primaries * (1 + replicas_each)
    if count > MAX_NODES:
        raise UsageError(f"that is {count} nodes, and `serve cluster` starts at most {MAX_NODES}")
    if bind in EVERY_ADDRESS:
        raise UsageError("a cluster hands out addresses, so --bind must be one that clients reach")
    config = replace(config, primary_password=config.password, announce_ip=bind)
    with system_ports("cluster", bind, port, count, folder) as ports:
        names = {(bind, each): f"node-{number}" for number, each in enumerate(ports, 1)}
        homes = {} if folder is None else {each: folder / name for each, name in names.items()}
        tables = _kept_tables(homes) or _new_tables(list(names), primaries)
        members = []
        # Port N opens last, so whoever waits for it finds the whole cluster up.
        entry, *others = names
        for address in (*others, entry):
            table = tables[address]
            role = "primary" if table.me.primary_id is None else "replica"
            own_config = replace(config, cluster_port=table.me.bus_port)
            make = partial(_make, own_config, homes.get(address), table)
            members.append(Member(f"{names[address]} ({role})", address[1], make))
        run_system(members, bind, f"The cluster is at {url(*entry)}. {where_data_is(folder)}")


def _make(config: Config, home: Path | None, table: StoredTable, stop: Stop) -> ClusterNode:
    return ClusterNode(RealHost(), config, None if home is None else RealDisk(home), stop, table)


def _new_tables(addresses: list[Address], primaries: int) -> dict[Address, StoredTable]:
    replicas = {each: addresses[at % primaries] for at, each in enumerate(addresses[primaries:])}
    (bind, _), taken = addresses[0], {port for _, port in addresses}
    with system_ports("bus", bind, 0, 2 * len(addresses), None) as ports:
        bus_ports = dict(
            zip(addresses, (port for port in ports if port not in taken), strict=False)
        )
    return first_tables(addresses[:primaries], replicas, bus_ports=bus_ports)


def _kept_tables(homes: Mapping[Address, Path]) -> dict[Address, StoredTable]:
    """A node that has lost its table is known from the others'."""
    tables: dict[Address, StoredTable] = {}
    for address, home in homes.items():
        with as_usage_error(f"cannot keep data in {home}"), closing(RealDisk(home)) as disk:
            if table := TableFile(disk).read():
                tables[address] = table
    if not tables:
        return {}
    witness = max(tables.values(), key=lambda table: table.current_epoch)
    for address in homes.keys() - tables.keys():
        tables[address] = _table_seen_by(witness, address, homes[address])
    _refuse_an_emptied_primary(homes, tables)
    return tables


def _table_seen_by(witness: StoredTable, address: Address, home: Path) -> StoredTable:
    """It may have voted in any epoch so far, so it will not again."""
    nodes, epoch = (witness.me, *witness.others), witness.current_epoch
    for me in nodes:
        if me.address == address:
            return StoredTable(me, tuple(each for each in nodes if each is not me), epoch, epoch)
    raise UsageError(f"{home / TABLE_FILE} is gone, and no other node knows what it held")


def _refuse_an_emptied_primary(
    homes: Mapping[Address, Path], tables: Mapping[Address, StoredTable]
) -> None:
    """Its replicas would copy it, and so erase the last copies of the data."""
    files: dict[str | None, Path] = {
        table.me.id: homes[address] / DATA_FILE for address, table in tables.items()
    }
    for table in tables.values():
        copy, original = files[table.me.id], files.get(table.me.primary_id)
        if original is not None and copy.exists() and not original.exists():
            raise UsageError(
                f"the primary's {original} is gone, and starting would erase its replicas too; "
                f"copy {copy} there to go on from that"
            )
