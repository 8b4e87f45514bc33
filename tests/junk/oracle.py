"""What docs/junk.md says is set aside, worked out from the whole catalog at once."""


def junk_of(products, kind_of, rulings):
    """The reason for each junk image. A product is (group, first word of its title, images)."""

    def article(group, word, images):
        photos = {image for image in images if kind_of(image) == "photo"}
        return group or (word, frozenset(photos or images))

    def look(image):
        if kind_of(image) != "close_up":
            return kind_of(image)
        others = [each for *_, own in products if image in own for each in own]
        return "swatch" if "photo" in map(kind_of, others) else "photo"

    def reason(image, goods):
        if rulings.get(image) is not None:
            return None if rulings[image] else "ruling"
        for why in (look(image), "shared" if image in shared else "photo"):
            if why != "photo" and not (why in goods if rulings.get(why) is None else rulings[why]):
                return why
        return None

    images = {image for *_, own in products for image in own}
    shared = {i for i in images if len({article(*p) for p in products if i in p[2]}) >= 4}
    left = [
        {look(image) for image in own if image not in shared} - {"photo"}
        for *_, own in products
        if all(look(image) != "photo" or reason(image, ()) for image in own)
    ]
    goods = {"swatch"} if sum("swatch" in kinds for kinds in left) > len(products) / 4 else set()
    if sum(bool(k) and "swatch" not in k for k in left) >= max(20, len(products) / 2):
        goods |= {"chart", "placeholder"}
    return {image: why for image in images if (why := reason(image, goods))}
