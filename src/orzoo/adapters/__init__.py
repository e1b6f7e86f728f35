"""The adapters of a batch: Gymnasium's and PettingZoo's, each written once for all games."""
