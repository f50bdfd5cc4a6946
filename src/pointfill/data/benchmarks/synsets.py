"""ShapeNet's categories."""

SYNSETS = {
    "02691156": "airplane",
    "02933112": "cabinet",
    "02958343": "car",
    "03001627": "chair",
    "03636649": "lamp",
    "04256520": "sofa",
    "04379243": "table",
    "04530566": "watercraft",
}


def get_synset_category(name: str) -> str:
    """Return the category of `<synset>/<model>`, or the synset if it is not in `SYNSETS`."""
    synset = name.partition("/")[0]
    return SYNSETS.get(synset, synset)
