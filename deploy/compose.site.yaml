# One hospital. It opens no port. See docs/hospital.md.
name: oncofusion-site
services:
  site:
    image: oncofusion-site
    build: {context: .., dockerfile: deploy/Dockerfile, target: site}
    environment: [HTTPS_PROXY]
    volumes:
      - state:/state
      - ${SITE_DATA:?Set SITE_DATA to the absolute path of the site folder}:/data:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
volumes:
  state:
