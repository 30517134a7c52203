from oncofusion_client.app import supernode_app
from oncofusion_server.app import superlink_app

__all__ = ["superlink_app", "supernode_app"]
