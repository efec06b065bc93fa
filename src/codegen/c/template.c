/* Expands the templates that printer.h describes. */
#include "codegen/c/printer.h"

#include "codegen/device/dialect.h"
#include "loopnest/operations.h"

#include <assert.h>
#include <string.h>

/* A kernel is printed in thousands of pieces, on each start from the cache, and formatting each would take too long. */
void c_append(text *out, const char *bytes, size_t length)
{
    if (out->length + length >= out->capacity) {
        text_add(out, "%.*s", (int)length, bytes);
        return;
    }
    memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
    out->bytes[out->length] = '\0';
}

void c_put(text *out, const char *string)
{
    c_append(out, string, strlen(string));
}

void c_put_lines(text *out, const char *const *lines)
{
    for (; *lines; lines++) {
        c_put(out, *lines);
        c_put(out, "\n");
    }
}

void c_put_integer(text *out, int64_t integer)
{
    if (integer < 0)
        c_put(out, "-");
    const int64_t sign = integer < 0 ? -1 : 1;
    if (integer / 10)
        c_put_integer(out, integer / 10 * sign);
    c_append(out, &"0123456789"[integer % 10 * sign], 1);
}

const char *c_unit_macro(int bytes)
{
    return bytes == 64 ? "__AVX512F__" : bytes == 32 ? "__AVX__" : "__SSE2__";
}

static int bytes_of(const template_use *use)
{
    return use->lanes * dtype_bytes(use->type);
}

static const char *const extending_loads[DTYPE_COUNT] = {
    [DTYPE_F16] = "vcvtph2ps", [DTYPE_BF16] = "vpmovzxwd", [DTYPE_I32] = "vmovups",
    [DTYPE_I16] = "vpmovsxwd", [DTYPE_I8] = "vpmovsxbd",   [DTYPE_BOOL] = "vpmovzxbd"};

static unsigned coding_of(const template_use *use)
{
    const unsigned extends = extending_loads[use->stored] && use->lanes >= 4 ? EXTENDS : 0;
    if (use->stored == DTYPE_BOOL)
        return extends | STORES_TRUTH;
    if (use->stored == DTYPE_BF16)
        return extends | STORES_HALF | STORES_UPPER_HALF;
    return extends | (dtype_is_integer(use->stored) ? STORES_INTEGER : STORES_HALF | STORES_F16);
}

static unsigned traits_of(const template_use *use)
{
    const int bytes = bytes_of(use), excess = dtype_bytes(use->stored) - dtype_bytes(use->type);
    unsigned traits = use->lanes == 1 ? SCALAR : VECTOR;
    traits |= dtype_is_integer(use->type) ? INTEGERS : REALS;
    if (traits & REALS && (bytes == 16 || bytes == 32))
        traits |= REGISTER | (bytes == 16 ? BYTES_16 : BYTES_32);
    if (traits & REALS && bytes == 64)
        traits |= REGISTER | BYTES_64;
    if (form_converts_by_lanes(use->type, use->stored))
        traits |= CODED | coding_of(use);
    else
        traits |= UNCODED | (excess == 0 ? SAME_TYPE : excess < 0 ? NARROWER : WIDER);
    traits |= use->operation == EXPR_MAX || use->operation == EXPR_MIN ? EXTREME : ARITHMETIC;
    return traits | (use->operation == EXPR_NEGATE ? REVERSED : FORWARD);
}

static const char *operation_name(expr_kind kind)
{
    static const char *const names[EXPR_KIND_COUNT] = {
        [EXPR_ADD] = "sum", [EXPR_SUBTRACT] = "difference", [EXPR_NEGATE] = "excess", [EXPR_MULTIPLY] = "product"};
    return names[kind] ? names[kind] : expr_spelling(kind);
}

static const char *meaning(const printer *p, char letter, const template_use *use)
{
    const bool is_float = use->type == DTYPE_F32, is_widest = bytes_of(use) == 64;
    switch (letter) {
    case 'v':
        return use->lanes == 1 ? c_scalar_type(use->type) : c_require(p, "vector", use);
    case 'm':
        return c_require(p, "mask", use);
    case 't':
    case 's':
        return c_scalar_type(letter == 't' ? use->type : use->stored);
    case 'y':
    case 'n':
        return dtype_name(letter == 'y' ? use->type : use->stored);
    case 'i':
        return dtype_bytes(use->type) == 4 ? "int" : use->type == DTYPE_I64 ? "int64_t" : "long long";
    case 'L':
        return extending_loads[use->stored];
    case 'l':
        return dtype_is_integer(use->stored) ? "int32_t" : "float";
    case 'p':
        return is_float ? "s" : "d";
    case 'x':
        return is_float ? "f" : "";
    case 'o':
        return operation_name(use->operation);
    case 'O':
        return use->operation == EXPR_MAX ? ">" : use->operation == EXPR_MIN ? "<" : expr_spelling(use->operation);
    case 'I':
        return use->operation == EXPR_ADD ? "fmadd" : use->operation == EXPR_SUBTRACT ? "fmsub" : "fnmadd";
    case 'U':
        return c_unit_macro(bytes_of(use));
    case 'W':
        return is_widest ? "__AVX512BW__" : bytes_of(use) == 32 ? "__AVX2__" : "__SSE2__";
    case 'A':
        return is_widest ? "__AVX512F__" : "__AVX__";
    case 'F':
        return is_widest ? "__AVX512F__" : "__FMA__";
    case 'c':
        return is_widest ? "v" : "x";
    default:
        assert(letter == 'f');
        return use->own_name;
    }
}

/* The source starts after the `[`. Gives what follows the `]`. */
static const char *expand_lanes(text *out, const char *source, int lanes)
{
    const char *bar = strchr(source, '|'), *end = strchr(bar, ']');
    for (int lane = 0; lane < lanes; lane++) {
        c_append(out, bar + 1, lane ? (size_t)(end - bar - 1) : 0);
        for (const char *c = source; c < bar; c++)
            if (*c == '#')
                c_put_integer(out, lane);
            else
                c_append(out, c, 1);
    }
    return end + 1;
}

/* The source starts after the `$`. Gives what follows the mark. */
static const char *expand_operands(const printer *p, text *out, const char *source, form_value value)
{
    assert(value);
    switch (*source) {
    case '^':
        c_print_primary(p, out, value->operands[source[1] - '0']);
        return source + 2;
    case '*':
        for (int k = source[1] - '0'; k < value->operand_count; k++) {
            c_put(out, k > source[1] - '0' ? ", " : "");
            c_print_value(p, out, value->operands[k]);
        }
        return source + 2;
    case 'T':
        c_print_type(p, out, value->operands[0]->type);
        return source + 1;
    default:
        c_print_value(p, out, value->operands[*source - '0']);
        return source + 1;
    }
}

/* Likewise. */
static const char *expand_mark(const printer *p, text *out, const char *source, const template_use *use)
{
    if (*source == '[')
        return expand_lanes(out, source + 1, use->lanes);
    if (strchr("^*T0123456789", *source))
        return expand_operands(p, out, source, use->value);

    if (*source == 'w')
        c_put_integer(out, use->lanes);
    else
        c_put(out, meaning(p, *source, use));
    return source + 1;
}

static const helper *find_helper(const helper *h, const char *key, size_t length)
{
    while (h->key && (h->key[0] != key[0] || strncmp(h->key, key, length) != 0 || h->key[length]))
        h++;
    return h;
}

static const char *require(const printer *p, const char *key, size_t length, const template_use *use)
{
    const helper *h = p->module->is_for_device ? find_helper(device_helpers, key, length) : NULL;
    if (!h || !h->key)
        h = find_helper(c_helpers, key, length);

    char room[64];
    text name = {p->arena, room, 0, sizeof room, 0};
    c_expand(p, &name, h->name, use);
    void **known = table_slot(&p->file->helper_names, name.bytes, name.length);
    if (*known)
        return *known;
    *known = ARENA_COPY(p->file->helpers.arena, name.bytes, name.length + 1);

    /* The helpers that it needs go to the file while it is being expanded, and so come before it. */
    const template_use own = {use->type, use->stored, use->lanes, use->operation, NULL, *known};
    const unsigned traits = traits_of(use);
    text source = {.arena = p->arena};
    for (const helper_part *part = h->parts; part < h->parts + MAX_HELPER_PARTS && part->source; part++)
        if (!(part->traits & ~traits))
            c_expand(p, &source, part->source, &own);
    if (h->write)
        h->write(p, &source, &own);
    c_put(&p->file->helpers, text_string(&source));
    return *known;
}

const char *c_require(const printer *p, const char *key, const template_use *use)
{
    return require(p, key, strlen(key), use);
}

void c_expand(const printer *p, text *out, const char *source, const template_use *use)
{
    while (*source) {
        const size_t plain = strcspn(source, "$@");
        c_append(out, source, plain);
        source += plain;
        if (*source == '$') {
            source = expand_mark(p, out, source + 1, use);
        } else if (*source == '@') {
            size_t length = 0;
            for (source++; source[length] == '_' || (source[length] >= 'a' && source[length] <= 'z');)
                length++;
            c_put(out, require(p, source, length, use));
            source += length;
        }
    }
}
