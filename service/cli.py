"""The `partita` command. Heavy imports wait until the port is open, so early requests queue."""

import argparse
import os
import re
import socket
import sys
from contextlib import suppress

from platformdirs import user_cache_path
from pydantic import ValidationError

from service.errors import PartitaError
from service.settings import Settings

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def duration(text: str) -> float:
    if not (parts := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text)):
        raise argparse.ArgumentTypeError("give a number and a unit, such as 12h, 30d or 8w")
    return float(parts[1]) * _SECONDS[parts[2]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("partita", description="A REST clustering service.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve = commands.add_parser(
        "serve", help="start the service", epilog="Every setting is also a PARTITA_* variable."
    )
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", help="default: 8000")
    serve.add_argument("--workers", help="processes; default: 1")
    serve.add_argument("--threads", help="in all; default: one for each core")
    serve.add_argument(
        "--no-auth", action="store_const", const="true", help="serve beyond loopback without keys"
    )
    prune = commands.add_parser("prune", help="delete old models, never one with an alias")
    prune.add_argument("--older-than", type=duration, metavar="AGE", help="such as 30d")
    prune.add_argument("--keep", type=int, metavar="N", help="spare each name's newest N versions")
    prune.add_argument("--dry-run", action="store_true", help="only list them")
    for command in (serve, prune):
        command.add_argument("--data-dir", help="default: ./partita-data")
    openapi = commands.add_parser("openapi", help="print the OpenAPI document")
    for command, run in [(serve, _serve), (prune, _prune), (openapi, _openapi)]:
        command.set_defaults(run=run)
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    for name, value in vars(arguments).items():  # so that worker processes see them too
        if name in Settings.model_fields and value is not None:
            os.environ[f"PARTITA_{name.upper()}"] = value
    try:
        arguments.run(Settings(), arguments)
    except ValidationError as error:
        first = error.errors()[0]
        sys.exit(f"partita: PARTITA_{str(first['loc'][0]).upper()}: {first['msg']}")
    except (PartitaError, OSError) as error:
        sys.exit(f"partita: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"partita: {error}. PostgreSQL, S3 and Dask need the `cluster` extra.")


def _serve(settings: Settings, _: argparse.Namespace) -> None:
    if not (settings.on_loopback or settings.api_keys or settings.no_auth):
        way_out = "Set PARTITA_API_KEYS, or pass --no-auth."
        sys.exit(f"partita: other machines can reach {settings.host}. {way_out}")
    _place_kernel_cache(settings)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.create_server(
        (settings.host, settings.port), family=family, backlog=2048
    ) as listener:
        from service.api.server import serve

        serve(settings, listener)


def _place_kernel_cache(settings: Settings) -> None:
    """A service account may have no home to keep compiled kernels in."""
    cache = user_cache_path("partita")
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(settings.data_dir.resolve() / "kernels"))


def _prune(settings: Settings, arguments: argparse.Namespace) -> None:
    if (arguments.older_than is None and arguments.keep is None) or (arguments.keep or 0) < 0:
        sys.exit("partita: say what to prune, with --older-than, --keep or both.")
    if not settings.database_url and not settings.data_dir.is_dir():
        sys.exit(f"partita: there is no data directory at {settings.data_dir}.")
    from service.registry import upkeep
    from service.registry.store import Registry

    registry = Registry(settings)
    registry.catalog.migrate()
    rows = list(upkeep.prunable(registry, arguments.older_than, arguments.keep))
    if not arguments.dry_run:
        rows = list(upkeep.prune(registry, rows))
        upkeep.remove_abandoned(registry)
    for row in rows:
        print(row.id, f"{row.name}:{row.version}" if row.name else "")
    print(f"{'Would delete' if arguments.dry_run else 'Deleted'} {len(rows)} models.")


def _openapi(settings: Settings, _: argparse.Namespace) -> None:
    import json

    from service.api.app import create_app

    print(json.dumps(create_app(settings).openapi(), indent=2))
