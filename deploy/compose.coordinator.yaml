# The coordinator. See docs/coordinator.md.
name: oncofusion-coordinator
services:
  coordinator:
    image: oncofusion-coordinator
    build: {context: .., dockerfile: deploy/Dockerfile, target: coordinator}
    ports: ["${PUBLIC_PORT:-8443}:8443"]
    volumes: ["state:/state"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
volumes:
  state:
