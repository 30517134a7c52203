# A coordinator and three synthetic hospitals, on a network with no way out. One volume holds
# everyone's keys, so this is for trying the commands, never for patients' data.
name: oncofusion-trial

x-shared: &shared
  image: oncofusion-site
  volumes: ["trial:/state"]
  depends_on: {setup: {condition: service_completed_successfully}}

services:
  setup:
    image: oncofusion-site
    build: {context: .., dockerfile: deploy/Dockerfile, target: site}
    volumes: ["trial:/state", "./trial-setup.sh:/trial-setup.sh:ro"]
    entrypoint: [sh, /trial-setup.sh, "coordinator:8443"]
  coordinator:
    <<: *shared
    command: [coordinator, run]
  a:
    <<: *shared
    command: [site, run]
    environment: {ONCOFUSION_SITE_HOME: /state/a}
  b:
    <<: *shared
    command: [site, run]
    environment: {ONCOFUSION_SITE_HOME: /state/b}
  c:
    <<: *shared
    command: [site, run]
    environment: {ONCOFUSION_SITE_HOME: /state/c}

networks:
  default: {internal: true}
volumes:
  trial:
