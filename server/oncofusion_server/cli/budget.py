"""A private plan's budget, in a terminal."""

import typer

from oncofusion.terminal import print_table
lazy from oncofusion_server.regimes.private.preview import BudgetPreview, Precision


def print_preview(preview: BudgetPreview) -> None:
    rows = [
        (own.purpose, own.releases, f"{own.epsilon_alone:.2f}", f"{own.noise:.1f} {own.noise_unit}")
        for own in preview.shares
    ]
    print_table(("Purpose", "Releases", "Epsilon alone", "Standard deviation of the noise"), rows)
    typer.echo(
        "A site that trains alone pays as much for training, in fewer steps with less noise."
    )
    typer.echo(
        f"\nTogether, at each of {preview.sites} training sites: epsilon {preview.epsilon:.3f}."
    )
    typer.echo(preview.guarantee)
    if preview.precision:
        _print_precision(preview.precision)
    else:
        typer.echo("\nFor the precision that this gives, add --size for each site.")


def _print_precision(precision: Precision) -> None:
    if not precision.is_feasible:
        typer.echo(
            "\nThe study would probably stop: in some fold, the cancers or the controls are too "
            "few to show through the noise. It needs more patients, or a larger epsilon."
        )
        return
    typer.echo(f"\nIf the model's AUROC is {precision.auroc:g}, expect these 95% intervals:")
    rows = [
        (name, *("withheld" if margin is None else f"± {margin:.3f}" for margin in margins))
        for name, margins in precision.margins.items()
    ]
    print_table(("", "AUROC", "Sensitivity", "Specificity"), rows)
    typer.echo(
        f"The 99% threshold allows for the noise. Expect a specificity of "
        f"{precision.specificity:.1%} "
        f"and a sensitivity of {precision.sensitivity:.0%}, where an exact one would give "
        f"{precision.sensitivity_without_noise:.0%}."
    )
