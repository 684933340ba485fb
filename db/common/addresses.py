"""Where a URL ends, even if no space follows it."""

from db.common.characters import UNSPACED

# In these scripts, the sentence goes on straight after a URL.
ATTACHED = rf"{UNSPACED}\p{{Hangul}}"

# A date in a page's title, as in "2008年", is no such sentence.
_SENTENCE_GOES_ON = rf"(?<=[A-Za-z0-9])(?!(?<=\d)[年月日년])[{ATTACHED}]"
# Browsers show letters unescaped, and with them the few marks that titles often hold.
_CHARACTER = rf"(?:(?!{_SENTENCE_GOES_ON}|\.\.\.)[\w!#$%&'*+,./:;=?@\\~–’·・-])"
_BRACKETED = rf"\({_CHARACTER}*+\)|\[{_CHARACTER}*+\]|(?<=_)\("
_PATH = rf"(?:(?!\?|[,;]\p{{L}}){_CHARACTER}|{_BRACKETED})*"
_QUERY = rf"(?:\?(?![{ATTACHED}])(?:{_CHARACTER}|{_BRACKETED})*)?"

# A pattern for `regex`. Marks at the very end belong to the sentence.
REST_OF_ADDRESS = rf"(?={_CHARACTER}|\[){_PATH}{_QUERY}(?<![.,;:!?'’*–])"
