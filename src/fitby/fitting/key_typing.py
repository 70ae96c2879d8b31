"""Keys that were grouped as text get, once all are known, the type that they look like."""

import functools
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fitby.keys.output import Key
from fitby.sources.protocol import UntypedKey
from fitby.sources.untyped import lossless_type
from fitby.tables.ensemble import Ensemble

# No value of these has two spellings, so what holds in each shard holds in all.
SPELT_ONE_WAY = {pa.int64(), pa.date32()}


def with_typed_keys(fits: Ensemble, untyped: Mapping[str, UntypedKey]) -> Ensemble:
    def typed(position: int, key: Key) -> Key:
        if (found := untyped.get(key.field.name)) is None:
            return key
        kinds = set(fits.each(functools.partial(_type_in_shard, position, found.looks_like)))
        if pa.string() in kinds or (len(kinds) == 1 and kinds <= SPELT_ONE_WAY):
            kind = pa.string() if pa.string() in kinds else kinds.pop()
            return Key(key.field.with_type(kind), from_text=True)
        return key_spelt(key.field, spellings_of(fits, position), found.looks_like)

    return (
        fits.with_keys([typed(*each) for each in enumerate(fits.first.keys)]) if untyped else fits
    )


def key_spelt(field: pa.Field, spellings: Iterable[pa.Array], looks_like: pa.DataType) -> Key:
    """`spellings` are those of all its values."""
    text = pa.chunked_array(spellings, pa.large_string()).unique()
    kind = lossless_type(pa.chunked_array([text]), looks_like)
    is_plain = kind in (pa.string(), *SPELT_ONE_WAY)
    return Key(field.with_type(kind), from_text=True, spellings=None if is_plain else text)


def spellings_of(fits: Ensemble, position: int) -> Iterable[pa.Array]:
    """Of a key that is text, or was."""
    if (known := fits.first.keys[position].spellings) is not None:
        return [known]
    return fits.each(functools.partial(_spellings, position))


def respelt(key: Key, values: pa.Array) -> pa.Array:
    """A key's values as the text that they came from."""
    if key.spellings is None:
        return values.cast(pa.large_string())
    return key.spellings.take(pc.index_in(values, key.spellings.cast(values.type)))


def _type_in_shard(position: int, looks_like: pa.DataType, shard: Ensemble) -> pa.DataType:
    return lossless_type(shard.first.key_columns()[position], looks_like)


def _spellings(position: int, shard: Ensemble) -> pa.Array:
    return shard.first.key_columns()[position].unique().cast(pa.large_string())
