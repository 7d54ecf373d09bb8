"""Telling a text's language well enough to search it, and the function words of each."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

from lossless_memory.text import english, words

ENGLISH = "english"


class Language(NamedTuple):
    """`sample` says what `SAMPLE` does. `script` has its letters, unless they are Latin."""

    sample: str
    stop_words: frozenset[str] = frozenset()
    script: str | None = None


def _language(sample: str, stop_words: str = "", script: str | None = None) -> Language:
    return Language(sample, frozenset(words.fold(stop_words).split()), script)


SAMPLE = "My daughter is ill, so we went to the doctor yesterday."
LANGUAGES = {
    "german": _language(
        "Meine Tochter ist krank, deshalb waren wir gestern beim Arzt.",
        """aber als am an auch auf aus bei beim bin bis das dass dein deine dem den der des die
        diese dieser du ein eine einem einen einer er es für gibt habe haben hast hat hatte ich ihr
        im in ins ist kann macht mein meine meinem meinen meiner mich mir mit nach nicht noch nur
        oder seit sich sie sind soll über um und uns unser unsere vom von vor wann war waren warum
        was welche welchem welchen welcher welches wem wen wer werden wie wir wird wo wohin woher
        wurde zu zum zur""",
    ),
    "spanish": _language(
        "Mi hija está enferma, así que ayer fuimos al médico.",
        """a adónde al como con cuál cuáles cuándo cuánta cuántas cuánto cuántos de del desde dónde
        el ella en era es esta está este estoy fue ha hay he la las le lo los me mi mis muy no nos
        nuestra nuestro o para pero por que quién se si sobre son soy su sus te tengo tiene tu un
        una y ya yo""",
    ),
    "french": _language(
        "Ma fille est malade, alors nous sommes allés chez le médecin hier.",
        """à ai au aux avec c'est ce cette combien comment dans de des du elle en est est-ce et il
        j'ai je la le les ma mais me mes moi mon ne notre nous on ou par pas pour pourquoi qu'est-ce
        quand que quel quelle quelles quels qui sa se son sont suis sur tu un une vous""",
    ),
    "italian": _language(
        "Mia figlia è malata, quindi ieri siamo andati dal medico.",
        """a abbiamo al alla anche che chi come con cosa da dei del della di dove e gli ha ho i il
        in io la le lo ma mi mia miei mio nel nella non per perché qual quale quali quando quanti
        quanto questo si sono su un una""",
    ),
    "portuguese": _language(
        "A minha filha está doente, por isso ontem fomos ao médico.",
        """a ao as com como da das de do dos e ela ele em está estou eu foi mas me meu meus minha na
        não no nós o onde os para por qual quais quando quanto que quem se sou tem tenho um uma
        você""",
    ),
    "dutch": _language(
        "Mijn dochter is ziek, dus we zijn gisteren naar de dokter geweest.",
        """aan ben bij dat de die dit een en er heb hebben heeft het hij hoe hoeveel ik in is je
        maar met mij mijn naar niet om ons onze ook op te van voor waar wanneer was wat we welk
        welke wie zijn""",
    ),
    "russian": _language(
        "Моя дочь заболела, поэтому вчера мы ходили к врачу.",
        """а бы был была было в вы где да для до есть за и из к как какая какие какой когда кто ли
        меня мне мой моя моё мы на не но о он она от по с сколько так ты у что это я""",
        r"\p{Cyrillic}",
    ),
    "japanese": _language(
        "娘が病気なので、昨日医者に行きました。", "", r"\p{Hiragana}\p{Katakana}"
    ),
    "chinese": _language(
        "我女儿生病了，所以我们昨天去看了医生。",
        """的 了 是 我 你 他 她 它 们 在 有 和 吗 呢 吧 啊 这 那 哪 什 么 怎 谁 个 些 也 都 就 里
        我们 你们 我的 你的 什么 怎么 哪里 哪些 哪个 多少 是什 我在 我有 在哪""",
        r"\p{Han}",
    ),
    "korean": _language("딸이 아파서 어제 병원에 다녀왔습니다.", "", r"\p{Hangul}"),
    "arabic": _language(
        "ابنتي مريضة، لذلك ذهبنا إلى الطبيب أمس.",
        "في من على إلى عن ما ماذا هل أين متى كيف كم أنا هو هي هذا هذه أن لا مع",
        r"\p{Arabic}",
    ),
    "hebrew": _language(
        "הבת שלי חולה, אז הלכנו אתמול לרופא.",
        "של שלי את על עם אני הוא היא מה מי איפה מתי איך כמה זה לא יש לי",
        r"\p{Hebrew}",
    ),
    "greek": _language("Η κόρη μου είναι άρρωστη και χθες πήγαμε στον γιατρό.", "", r"\p{Greek}"),
    "hindi": _language("मेरी बेटी बीमार है, इसलिए हम कल डॉक्टर के पास गए।", "", r"\p{Devanagari}"),
    "thai": _language("ลูกสาวของฉันป่วย เมื่อวานเราจึงไปหาหมอ", "", r"\p{Thai}"),
}

_READ_CHARS = 400
_SCRIPTS = {
    name: regex.compile(f"[{each.script}]") for name, each in LANGUAGES.items() if each.script
}
_LATIN_WORD = regex.compile(r"\p{Latin}+(?:['’]\p{Latin}+)?")
_TELLING = {
    name: each.stop_words - english.STOP_WORDS
    for name, each in LANGUAGES.items()
    if not each.script
}
_ANY_TELLING = frozenset().union(*_TELLING.values())
_IN_ANY = frozenset().union(*(each.stop_words for each in LANGUAGES.values()))


def guess(text: str) -> str:
    """Return a text's language by its script or its function words. In doubt, it is English."""
    text = text[:_READ_CHARS]
    plain = text.isascii()
    if plain and _ANY_TELLING.isdisjoint(text.lower().replace("?", " ").split()):
        return ENGLISH  # The usual case, which every recall asks for.
    written = _LATIN_WORD.findall(text)
    # A capital after the first word marks a name, such as Los Angeles or MIT.
    found = {words.fold(word) for n, word in enumerate(written) if not n or word.islower()}
    in_english = len(found & english.STOP_WORDS - _IN_ANY)
    for name, letters in _SCRIPTS.items():
        if not plain and len(letters.findall(text)) > 1 + len(written) // 2 + 4 * in_english:
            return name
    votes = Counter({name: len(found & LANGUAGES[name].stop_words) for name in _TELLING})
    name, count = max(votes.items(), key=lambda vote: (bool(found & _TELLING[vote[0]]), vote[1]))
    asks = "?" in text and bool(written) and words.fold(written[0]) in _TELLING[name]
    enough = count + (asks or not plain) > max(1, 2 * in_english)
    return name if enough and found & _TELLING[name] else ENGLISH


def stop_words(language: str) -> frozenset[str]:
    """Return the function words of a language other than English, if we have them."""
    return LANGUAGES[language].stop_words if language in LANGUAGES else frozenset()


def shares(texts: Iterable[str]) -> dict[str, float]:
    """Return the share of these texts that is in each language, the commonest first."""
    counts = Counter(map(guess, texts))
    return {name: count / counts.total() for name, count in counts.most_common()}
