#!/bin/sh
# Makes a coordinator at the address $1 and three synthetic sites, in the current folder.
set -eu
[ -e oncofusion-coordinator/studies/trial ] && exit 0

python3 -c "import pathlib, oncofusion_sim.synthetic as s; s.write_consortium(pathlib.Path('data'), 0)"
oncofusion coordinator init --address "$1"
for site in a b c; do
    oncofusion site init "$site" --data "data/synthetic-$site" --home "$site"
    oncofusion site join oncofusion-coordinator/invitation.json --home "$site"
    oncofusion coordinator enrol "$site/site-card.json"
done
oncofusion study start trial
