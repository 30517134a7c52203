"""`oncofusion site`. Heavy imports wait until a command runs."""

from pathlib import Path
from typing import Annotated
lazy from urllib.request import getproxies

import typer

from oncofusion.errors import OncoFusionError
from oncofusion.terminal import HealthPort, SetAside, Study, Yes, as_service, confirm, print_table
lazy from oncofusion.security.enrolment import Invitation
lazy from oncofusion.security.identity import read_fingerprint
lazy from oncofusion_client import operations
lazy from oncofusion_client.cli.render import notice_text, print_check, print_withdrawal
lazy from oncofusion_client.data.draft.whole import draft_layout
lazy from oncofusion_client.home.data_check import check_folder
lazy from oncofusion_client.home.home import SiteHome
lazy from oncofusion_client.network.service import run_site
lazy from oncofusion_client.operations import Card

site = typer.Typer(no_args_is_help=True, help="Take part in studies, as a hospital.")
Home = Annotated[
    Path,
    typer.Option(envvar="ONCOFUSION_SITE_HOME", help="The folder of this site's key and state."),
]
HOME = Path("oncofusion-site")


def _open(folder: Path) -> SiteHome:

    return SiteHome(folder)


def _print_card(card: Card) -> None:
    typer.echo(
        f"Fingerprint: {card.fingerprint}\n"
        f"Send {card.file} to the coordinator. It holds no secret.\n"
        "Give the fingerprint to the other sites yourself, not through the coordinator."
    )


@site.command()
def init(
    name: Annotated[str, typer.Argument(help="What the consortium will call this site.")],
    data: Annotated[Path, typer.Option(help="The site folder. It is only ever read.")],
    home: Home = HOME,
) -> None:
    """Create this site's key and settings."""

    card, samples = operations.create(home, name, data)
    typer.echo(f"Read {samples:,} samples from {data}.")
    _print_card(card)


@site.command()
def join(
    invitation: Annotated[Path, typer.Argument(help="The coordinator's invitation.json.")],
    home: Home = HOME,
) -> None:
    """Trust a consortium's coordinator, and no other."""

    opened = _open(home)
    joined = Invitation.load(invitation)
    if operations.has_joined_another(opened, joined):
        confirm("This site has joined another consortium. Leave that one?", False)
    authority = operations.join(opened, joined)
    typer.echo(f"Joined the consortium at {joined.address}, whose fingerprint is {authority}.")
    typer.echo("Next: oncofusion site run")


@site.command()
def run(home: Home = HOME, health_port: HealthPort = None) -> None:
    """Stay connected to the coordinator, and work on approved studies."""
    opened = _open(home)
    with as_service(home / ".run.lock"):
        run_site(opened, health_port)


@site.command()
def check(
    folder: Annotated[
        Path | None, typer.Argument(help="A site folder. Default: this site's data.")
    ] = None,
    all_names: Annotated[bool, typer.Option("--all-names", help="List every marker.")] = False,
    export: Annotated[
        Path | None, typer.Option(help="A new folder for the tables, as they were read.")
    ] = None,
    home: Home = HOME,
) -> None:
    """Show what is read from the data, and every name that could leave."""

    found = check_folder(folder) if folder else operations.check_data(_open(home))
    print_check(found, all_names)
    if export and found.loaded:
        operations.export_tables(found.loaded.cohort, export, folder or _open(home).data_folder)
        typer.echo(
            f"Wrote the tables to {export}. They hold patients' rows: keep them at this site."
        )
    if found.stops:
        raise OncoFusionError("\n".join(found.stops))


@site.command()
def draft(folder: Annotated[Path, typer.Argument(help="A folder of exports.")]) -> None:
    """Print a first site.toml for a folder, to check and save there."""

    drafted = draft_layout(folder)
    typer.echo(drafted.text, nl=False)
    if drafted.problems:
        raise OncoFusionError(
            "This draft does not pass `site check` yet.\n" + "\n".join(drafted.problems)
        )


@site.command()
def diagnose(home: Home = HOME) -> None:
    """Test the connection, the certificate, the enrolment and the clock."""

    opened = _open(home)
    address = opened.invitation().address
    typer.echo(f"This site's fingerprint: {operations.card(opened).fingerprint}")
    typer.echo(f"Coordinator: {address}")
    typer.echo(f"HTTPS_PROXY: {'set' if 'https' in getproxies() else 'not set'}")
    clock_lead = operations.try_connecting(opened)
    typer.echo("The connection, certificate, protocol version and enrolment are in order.")
    typer.echo(f"This clock differs from the coordinator's by about {clock_lead:+.0f} s.")


@site.command()
def studies(home: Home = HOME) -> None:
    """List the studies that have been proposed to this site."""

    listed = operations.studies(_open(home))
    rows = [(study.name, study.verdict, ", ".join(study.sites)) for study in listed]
    print_table(("Study", "Decision", "Sites"), rows)


@site.command()
def approve(
    study: Study,
    peer: Annotated[
        list[str] | None,
        typer.Option(help="NAME=FINGERPRINT, as that site gave it to you. Repeat for each."),
    ] = None,
    yes: Yes = False,
    home: Home = HOME,
) -> None:
    """Read what a waiting study asks for, then approve it."""

    opened = _open(home)
    proposal = operations.proposal(opened, study)
    pairs = (item.partition("=") for item in peer or [])
    given = {name: read_fingerprint(digits) for name, _, digits in pairs}
    typer.echo(notice_text(proposal.notice) + "\n")

    def confirmed(name: str, digits: str) -> bool:
        question = f"Did {name} give you {digits} itself, not through the coordinator?"
        return not yes and typer.confirm(question)

    operations.pin_peers(opened, proposal.spec, given, confirmed)
    confirm(f"Approve {study}?", yes)
    operations.approve(opened, proposal.spec, proposal.loaded)
    typer.echo(f"Approved {study}.")


@site.command("withdraw", help="Stop answering for a study. What has left cannot be recalled.")
@site.command("decline", help="Refuse a waiting study.")
def leave(study: Study, home: Home = HOME) -> None:

    typer.echo(f"{study} is {operations.leave(_open(home), study)}.")


@site.command()
def pin(
    name: Annotated[str, typer.Argument(help="Another site.")],
    fingerprint: Annotated[str, typer.Argument(help="As that site gave it to you.")],
    home: Home = HOME,
) -> None:
    """Record another site's key, or replace the one recorded."""

    operations.pin(_open(home), name, fingerprint)
    typer.echo(f"Pinned {name}.")


@site.command()
def exclude(
    ids: Annotated[list[str] | None, typer.Argument(help="Patient or sample ids.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take these ids off the list.")] = False,
    even_if_absent: Annotated[
        bool, typer.Option("--even-if-absent", help="Accept ids that are not in the data yet.")
    ] = False,
    home: Home = HOME,
) -> None:
    """Keep patients out of every study. With no ids, list those excluded."""

    opened = _open(home)
    named = {item.strip() for item in ids or []}
    if not named:
        print_table(["Excluded id"], [[item] for item in sorted(opened.excluded())])
        return
    if undo:
        operations.include_again(opened, named)
    else:
        print_withdrawal(operations.exclude(opened, named, even_if_absent))
    typer.echo(
        f"Ids on the list: {len(opened.excluded())}. A running study pauses if it is affected."
    )


@site.command()
def purge(study: Study, yes: Yes = False, home: Home = HOME) -> None:
    """Delete a study's files at this site, and leave it. The audit log stays."""

    opened = _open(home)
    operations.require_proposed(opened, study)
    confirm(f"Delete this site's predictions and state for {study}?", yes)
    operations.purge(opened, study)
    typer.echo(f"Purged {study}.")


@site.command()
def audit(
    expect: Annotated[
        str | None, typer.Option(help="A hash that this command printed earlier.")
    ] = None,
    set_aside: SetAside = False,
    home: Home = HOME,
) -> None:
    """Verify the audit log, and sum up what has left."""

    opened = _open(home)
    if set_aside:
        if in_full := operations.set_audit_log_aside(opened):
            typer.echo(
                "The ledger was damaged too, so these studies count as having spent their whole "
                f"budget: {', '.join(in_full)}. If the site is running, start it again."
            )
        typer.echo("The coordinator can now resume any study that this has paused.")
    summary = operations.summarise_audit(opened, expect)
    if earlier := summary.set_aside:
        typer.echo(
            f"This log begins at {earlier['time']}. The one before it was damaged, and what was "
            f"left of it is in {home / earlier['folder']}."
        )
    hashes = summary.hashes
    rows = [(*key, len(found), f"{sum(found):,}") for key, found in summary.sizes.items()]
    print_table(("Study", "Reply", "Count", "Bytes"), rows)
    typer.echo(f"The chain of {len(hashes):,} entries is intact. Its last hash is {hashes[-1]}")


@site.command()
def budget(
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Make the ledger anew, from the audit log.")
    ] = False,
    home: Home = HOME,
) -> None:
    """Show the privacy budget that this site has spent."""

    spending = operations.spending(_open(home), rebuild)
    epsilons = [*spending.epsilons.items(), ("All together", spending.total)]
    rows = [(study, f"{epsilon:.3f}") for study, epsilon in epsilons]
    print_table(("Study", f"Epsilon at delta {spending.delta:g}"), rows)
    typer.echo(f"Lifetime cap: {spending.lifetime_cap or 'none'}")
    if exact := ", ".join(spending.not_private):
        typer.echo(f"No epsilon covers these studies, which were not private: {exact}")
    if lost := ", ".join(spending.unknown):
        typer.echo(f"Whether these were private is lost with their decisions: {lost}")


@site.command()
def replace_key(yes: Yes = False, home: Home = HOME) -> None:
    """Make a new key, if the old one is lost or exposed. Stop the site first."""

    opened = _open(home)
    confirm("The coordinator must enrol the new key, and every site pin it. Go on?", yes)
    with as_service(home / ".run.lock"):
        card = operations.replace_key(opened)
    _print_card(card)
