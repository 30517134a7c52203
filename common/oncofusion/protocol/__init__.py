"""What passes between the coordinator and a site: the exchanges, and their form as bytes."""
