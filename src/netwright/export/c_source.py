"""A .tflite file as C source, with its labels and the size of its arena, for a firmware to compile in."""

from netwright.export.tflite import ALIGNMENT, read_arena_bytes, read_facts, read_operators, read_tensors

HEADER_FILE, SOURCE_FILE = "model_data.h", "model_data.c"
BYTES_IN_A_LINE = 24

_HEADER = """\
/* Written by Netwright from model.tflite. Operators: {operators}. */
#ifndef MODEL_DATA_H
#define MODEL_DATA_H

/* The input is int8, rows by columns by channels: each pixel's value from 0 to 255, less 128. */
#define MODEL_SIZE {size}
#define MODEL_CHANNELS {channels}
/* The output is int8, one for each class: logit = (output - MODEL_OUTPUT_ZERO) * MODEL_OUTPUT_SCALE. */
#define MODEL_CLASSES {classes}
#define MODEL_OUTPUT_ZERO ({zero})
#define MODEL_OUTPUT_SCALE {scale:.8e}f
/* For TFLite Micro's reference kernels, in an arena that is aligned to {alignment} bytes. */
#define MODEL_ARENA_BYTES {arena}
#define MODEL_DATA_BYTES {length}

#ifdef __cplusplus
extern "C" {{
#endif
extern const unsigned char model_data[MODEL_DATA_BYTES];
extern const char *const model_labels[MODEL_CLASSES]; /* UTF-8 */
#ifdef __cplusplus
}}
#endif

#endif
"""
_SOURCE = """\
#include "{header}"

#ifndef __cplusplus
#include <stdalign.h>
#endif

const char *const model_labels[MODEL_CLASSES] = {{
{labels}
}};

alignas({alignment}) const unsigned char model_data[MODEL_DATA_BYTES] = {{
{data}
}};
"""


def _literal(text: str) -> str:
    """Octal escapes end after three digits, unlike hexadecimal ones. Question marks make trigraphs."""
    content = text.encode(errors="replace")
    plain = (chr(each) if 32 <= each < 127 and each not in b'"\\?' else f"\\{each:03o}" for each in content)
    return f'"{"".join(plain)}"'


def c_source(content: bytes) -> dict[str, bytes]:
    """The two files, by their names."""
    labels, ((_, size, _, channels), (scale, zero)) = read_facts(content)["labels"], read_tensors(content)
    header = _HEADER.format(
        operators=", ".join(sorted(set(read_operators(content)))),
        size=size,
        channels=channels,
        classes=len(labels),
        zero=zero,
        scale=scale,
        alignment=ALIGNMENT,
        arena=read_arena_bytes(content),
        length=len(content),
    )
    lines = (content[start : start + BYTES_IN_A_LINE] for start in range(0, len(content), BYTES_IN_A_LINE))
    source = _SOURCE.format(
        header=HEADER_FILE,
        labels="\n".join(f"    {_literal(label)}," for label in labels),
        alignment=ALIGNMENT,
        data="\n".join(f"    {','.join(map(str, line))}," for line in lines),
    )
    return {HEADER_FILE: header.encode(), SOURCE_FILE: source.encode()}
