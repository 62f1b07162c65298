# ruff: noqa: E501

import random
import re

import pytest

from runtime.speech.english.reading import read_aloud

TABLE = """
0, 13 and 101 | zero, thirteen and one hundred one
1,234,567 | one million two hundred thirty four thousand five hundred sixty seven
12345678901 | one two three four five six seven eight nine zero one
W-wait, I d-d-don't th-think so | wait, I don't think so
D-Day, a T-shirt and re-reading | D Day, a T shirt and ree reading
she said Καλημέρα to the 5 μΩ of π | she said to the five micro omega of pi
agent 007 | agent zero zero seven
the 1st, 22nd and 40th | the first, twenty second and fortieth
in 1984, 1905, 2000, 2007 or 2024 | in nineteen eighty four, nineteen oh five, two thousand, two thousand seven or twenty twenty four
1250 soldiers | one thousand two hundred fifty soldiers
the 1990s and '80s | the nineteen nineties and eighties
3.14 or .5 or 0.25. | three point one four or point five or zero point two five.
it is -5 or −2.5 | it is minus five or minus two point five
$1, $3.50 and $0.01 | one dollar, three dollars and fifty cents and one cent
£2.5 million or $10k | two point five million pounds or ten thousand dollars
5 € or $5-$10 | five euros or five to ten dollars
-$20/month | minus twenty dollars per month
50% or 10-20% | fifty percent or ten to twenty percent
at 3:05, 12:00 or 18:00 | at three oh five, twelve o'clock or eighteen hundred
at 7:30 pm or 9 a.m. today | at seven thirty P.M. or nine A.M. today
from 9-5pm | from nine to five P.M.
9:00-10:30 | nine o'clock to ten thirty
a 16:9 screen | a sixteen to nine screen
2024-03-15 | March fifteenth, twenty twenty four
7/4/1776 or 25.12.2020 | July fourth, seventeen seventy six or December twenty fifth, twenty twenty
Mon, Jan. 3, 2001 | Monday, January third, two thousand one
on 21 May 1999 | on the twenty first of May, nineteen ninety nine
June 3-5 | June third to fifth
1939–45 and pp. 10-12 | nineteen thirty nine to forty five and pages ten to twelve
1 km, 5kg, 6 ft and 60 mph | one kilometer, five kilograms, six feet and sixty miles per hour
-3°C, 8 GB and 20 m² | minus three degrees Celsius, eight gigabytes and twenty square meters
he is 5'11" | he is five feet eleven inches
1/2, 3/4 and 2½ | one half, three quarters and two and a half
1/2 tsp, 24/7 | one half of a teaspoon, twenty four seven
v2.0 and 3.11.7 | version two point zero and three point eleven point seven
(555) 123-4567 | five five five, one two three, four five six seven
+44 20 7946 0958 | plus four four, two zero, seven nine four six, zero nine five eight
call 911 | call nine one one
2 + 2 = 4, 3×4 and x² | two plus two equals four, three times four and x squared
a 4x4 is 2x as big | a four by four is two times as big
GPT-4 on a B2 in 3D | GPT four on a B two in three D
Dr. Lee of Elm Dr. and Mr Poe | Doctor Lee of Elm Drive and Mister Poe
St. Paul is on Main St. | Saint Paul is on Main Street.
cats vs. dogs, e.g. pugs, etc. | cats versus dogs, for example pugs, et cetera.
No. 5 is #1 | number five is number one
Henry VIII and World War II | Henry the eighth and World War two
J. K. Rowling left the U.S. today | J K Rowling left the U.S. today
see https://www.example.com/a-b?x=1. | see WWW dot example dot com slash a dash b.
ann.lee@example.org | ann dot lee at example dot org
“It’s naïve,” (said Zoë) — R&D… | It's naive, said Zoe, R and D.
"""


@pytest.mark.parametrize(("written", "spoken"), [x.split(" | ") for x in TABLE.strip().split("\n")])
def test_text_is_read_as_a_person_would(written, spoken):
    assert read_aloud(written).removesuffix(" .") == spoken


def test_any_text_becomes_only_words_and_pauses():
    chance = random.Random(1)
    parts = [
        *"0011223456789 .,:/-$%'^x°½²٣",
        "pm",
        "May ",
        "th",
        " km",
        "Dr. ",
        "War ",
        "II",
        "9" * 30,
    ]
    for _ in range(2000):
        text = "".join(
            chance.choice(parts) if chance.random() < 0.9 else chr(chance.randrange(0x20000))
            for _ in range(chance.randrange(14))
        )
        assert re.fullmatch("[A-Za-z',.;:!? ]*", read_aloud(text)), text
