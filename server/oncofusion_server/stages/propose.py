"""Wait until every site has agreed to take part."""

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.exchanges.consent import PROPOSE, Consent, Propose
from oncofusion_server.consortium import Consortium


def propose(consortium: Consortium) -> dict[str, Consent]:
    spec = consortium.spec
    consents = consortium.ask(
        PROPOSE,
        dict.fromkeys(spec.sites, Propose(spec=spec)),
        lambda site, consent: consent.mask_key.is_from(site, spec),
    )
    taken = set(spec.sites)
    for site, consent in consents.items():
        if consent.pseudonym in taken - {site}:
            raise OncoFusionError(
                f"The pseudonym of {site!r} is taken. Once it has another, restart the study."
            )
        taken.add(consent.pseudonym or site)
    return consents
