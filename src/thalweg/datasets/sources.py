"""The named data sets: their sizes, origins and public copies."""

from typing import NamedTuple

_TEXTS = "https://raw.githubusercontent.com/UCLA-StarAI/Density-Estimation-Datasets/37d53c1a8ba488d0a39e8c64bd3387577080b143/datasets/"
_ARCHIVES = "https://raw.githubusercontent.com/mgermain/MADE/514849eb9451311c02049f9e2d9a17fac589996a/datasets/"


class Source(NamedTuple):
    columns: int
    rows: tuple[int, int, int]  # train, validation, test
    about: str
    # Address and SHA-256 of one archive, or of a text file per split. Without a hash, only the shape is checked.
    files: tuple[tuple[str, str | None], ...] = ()


SOURCES = {
    "adult": Source(
        123,
        (5000, 1414, 26147),
        "census records (UCI; Platt 1998)",
        (
            (_TEXTS + "adult/adult.train.data", "5590ab772dd51ed1b29bb972d2b416a58aee902b88be2f89b8c77f28f3e3db77"),
            (_TEXTS + "adult/adult.valid.data", "dbd7472c04c648e988264b90b76dc086294958ef4b395ee916090b2b82146e59"),
            (_TEXTS + "adult/adult.test.data", "169b5ea932df510bd09dd199013c897aef9a1b5325688380697c85494d7bb14f"),
        ),
    ),
    "connect4": Source(
        126,
        (16000, 4000, 47557),
        "game positions (Tromp, UCI)",
        (
            (
                _TEXTS + "connect4/connect4.train.data",
                "1cf1f300a290a33e15f8989364dd7e87c008699c3627e05cc70a5f2dd01cafd8",
            ),
            (
                _TEXTS + "connect4/connect4.valid.data",
                "e4657afaf1b6880aed84b64e348d2d502b32d90ad3177bea730dd5e0384fd3b8",
            ),
            (_TEXTS + "connect4/connect4.test.data", None),
        ),
    ),
    "dna": Source(
        180,
        (1400, 600, 1186),
        "splice junctions (Statlog, UCI)",
        ((_ARCHIVES + "dna.npz", "df2d2e7ce1469edfead15e41024e108d64f1b4633cfecfc40ef7107cc22c895c"),),
    ),
    "mushrooms": Source(
        112,
        (2000, 500, 5624),
        "mushroom traits (Schlimmer, UCI)",
        (
            (
                _TEXTS + "mushrooms/mushrooms.train.data",
                "465c712c066bbbee3ccceded24bbe42b4c379df67b524e28cce9bf3a8b83f27b",
            ),
            (
                _TEXTS + "mushrooms/mushrooms.valid.data",
                "5a067e6854df71623415e6adc8e913cbff766637a324788882ba800907aa5385",
            ),
            (
                _TEXTS + "mushrooms/mushrooms.test.data",
                "313c5f04b5d0a18bee2f2ffa264be265d09f5362aad6f714637acd9552f81aa0",
            ),
        ),
    ),
    "nips": Source(
        500,
        (400, 100, 1240),
        "words in conference papers (Roweis)",
        (
            (_TEXTS + "nips/nips.train.data", "4d744cb1f2c725405bff6ef6878df06eafbbc2a91f0510e0f3d8a508b05ec7bb"),
            (_TEXTS + "nips/nips.valid.data", "b06acd8e6a701d63d4e58b5076c11c59bcd0343fb9b1fbb5997459d3e6b8ca96"),
            (_TEXTS + "nips/nips.test.data", "48711bdaffbd43aa439679785e19d9cc80c64a157fa84eadc5dce60ee4edf7bc"),
        ),
    ),
    "ocr_letters": Source(
        128,
        (32152, 10000, 10000),
        "handwritten letters (Kassel, Taskar)",
        (
            (
                _TEXTS + "ocr_letters/ocr_letters.train.data",
                "cf14ab30626ce194ca08a03359e81dfd4e3a649706be2f7f0676efcfa64ee622",
            ),
            (
                _TEXTS + "ocr_letters/ocr_letters.valid.data",
                "b28ca9c39bb94fc3b0aeb3197304547bb066daaad0a1cce3da9749d068b74133",
            ),
            (
                _TEXTS + "ocr_letters/ocr_letters.test.data",
                "63c77682a932c5e5e04a429aba8dc7db5f942a87d549a8228fa144ec5ae998fb",
            ),
        ),
    ),
    "rcv1": Source(
        150,
        (40000, 10000, 150000),
        "words in news stories (Lewis et al. 2004)",
        (
            (_TEXTS + "rcv1/rcv1.train.data", None),
            (_TEXTS + "rcv1/rcv1.valid.data", "d3a9c4b4d67fac28fcdf979acbc471b6ed688fce0c1cd7949379dd291021312e"),
            (_TEXTS + "rcv1/rcv1.test.data", None),
        ),
    ),
    "web": Source(300, (14000, 3188, 32561), "words in web pages (Platt 1998)", ((_ARCHIVES + "web.npz", None),)),
    "binarized_mnist": Source(
        784,
        (50000, 10000, 10000),
        "handwritten digits (LeCun and Cortes; Salakhutdinov and Murray 2008)",
        (
            (
                _TEXTS + "binarized_mnist/binarized_mnist.train.data",
                "ad693b29f94c14277b095f5238ddefbbdaaae0939789dd2f4f0205278cee3e4d",
            ),
            (
                _TEXTS + "binarized_mnist/binarized_mnist.valid.data",
                "1de3d397c40fe8eeb33dafd4099a1f665ec01e96d9be234aaeeac8a34930e2e2",
            ),
            (
                _TEXTS + "binarized_mnist/binarized_mnist.test.data",
                "e6687bfea3f820c174f33b7865140b2a2dd2930ef786f35d45795fc193b5ab2c",
            ),
        ),
    ),
    "nltcs": Source(
        16,
        (16181, 2157, 3236),
        "disability survey (Lowd and Davis 2010)",
        (
            (_TEXTS + "nltcs/nltcs.train.data", "e547a7aedad1dd2f7177030881ab1b92c7e24ae5464c71a0f1f89daecaf52b30"),
            (_TEXTS + "nltcs/nltcs.valid.data", "93bbbf5c6febdc9bc6e5b5bfab636f4dc0685ab2896d24b23dd267794c3bfcf6"),
            (_TEXTS + "nltcs/nltcs.test.data", "f9ffa6b74b27dc03bee3203d157ee31079e80b13be40d0c0093d635c25aed523"),
        ),
    ),
    "plants": Source(
        69,
        (17412, 2321, 3482),
        "plants by region (Lowd and Davis 2010)",
        (
            (_TEXTS + "plants/plants.train.data", "1fb1219ff94068d12a563f9e81f8889a1885f41e867884cff608669300c6848f"),
            (_TEXTS + "plants/plants.valid.data", "47834ed318b2d74f48e4b083226ef47fd446d41986012ceae19d230574821b34"),
            (_TEXTS + "plants/plants.test.data", "95f53c033cd1d86467aec2610dc5bfe014534206c2da4919f73bcab246ab8755"),
        ),
    ),
    "jester": Source(
        100,
        (9000, 1000, 4116),
        "joke ratings (Lowd and Davis 2010)",
        (
            (_TEXTS + "jester/jester.train.data", "dd93578c3359d5b234bb278bf0901c5215d83b910f7d51d7c91951a0a4c244cd"),
            (_TEXTS + "jester/jester.valid.data", "91df833941e189265345898d3f63211560c2456df599f34beee8e95381ee7524"),
            (_TEXTS + "jester/jester.test.data", "346044fb561cf18f284f7e9d5896178b03048991b6ebb6f7482885fccbc16082"),
        ),
    ),
    "rcv1_small": Source(
        150, (7000, 1000, 2000), "a local stand-in for rcv1; not comparable with published figures", ()
    ),
    "digits": Source(64, (1197, 300, 300), "scikit-learn's 8 x 8 digits, binarised (Alpaydin and Kaynak, UCI)"),
}
