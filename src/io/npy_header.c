/* The header of a .npy file: magic, version, length, then a Python dictionary literal. */
#include "io/npy.h"

#include "base/integer.h"
#include "io/input.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 10000 /* as in NumPy */, DATA_ALIGNMENT = 64, WORD_BYTES = 32 };

static const char magic[] = "\x93NUMPY";

static bool refuse(const npy_file *file, hbltile_diag *diag, const char *cause)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s %s", file->path, cause);
}

static bool damaged(const npy_file *file, hbltile_diag *diag)
{
    return refuse(file, diag, "has a damaged .npy header");
}

static bool accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, token, strlen(token)) == 0;
    *at += found ? strlen(token) : 0;
    return found;
}

static bool parse_string(const char **at, char word[WORD_BYTES])
{
    const char *quote = accept(at, "'") ? "'" : accept(at, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(*at, quote) : WORD_BYTES;
    if (length >= WORD_BYTES)
        return false;
    for (size_t c = 0; c < length; c++)
        word[c] = isprint((unsigned char)(*at)[c]) ? (*at)[c] : '?';
    word[length] = '\0';
    *at += length;
    return accept(at, quote);
}

static bool parse_type(npy_file *file, const char **at, hbltile_diag *diag)
{
    char word[WORD_BYTES] = "";
    if (accept(at, "["))
        return refuse(file, diag, "holds a structured array; save one of its fields");
    if (!parse_string(at, word) || !word[0])
        return damaged(file, diag);
    return npy_set_type(file, word, diag);
}

static bool parse_shape(npy_file *file, const char **at, hbltile_diag *diag)
{
    if (!accept(at, "("))
        return damaged(file, diag);
    file->rank = 0;
    file->elements = 1;
    for (bool more = true; !accept(at, ")"); more = accept(at, ",")) {
        if (!more || !isdigit((unsigned char)**at))
            return damaged(file, diag);
        if (file->rank == NPY_MAX_RANK)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has more than %d axes", file->path, NPY_MAX_RANK);
        char *end;
        int64_t length = file->shape[file->rank++] = strtoll(*at, &end, 10); /* it saturates */
        *at = end + (*end == 'L');                                           /* Python 2's long */
        file->elements = saturating_mul(file->elements, length);
        if (max64(length, file->elements) > INT64_MAX / 32)
            return refuse(file, diag, "declares a shape that is too large to be real");
    }
    return true;
}

static bool parse_dictionary(npy_file *file, const char *at, hbltile_diag *diag)
{
    bool typed = false, shaped = false, ordered = false;
    if (!accept(&at, "{"))
        return damaged(file, diag);
    for (bool more = true; !accept(&at, "}"); more = accept(&at, ",")) {
        char key[WORD_BYTES];
        if (!more || !parse_string(&at, key) || !accept(&at, ":"))
            return damaged(file, diag);
        if (strcmp(key, "descr") == 0) {
            if (!parse_type(file, &at, diag))
                return false;
            typed = true;
        } else if (strcmp(key, "shape") == 0) {
            if (!parse_shape(file, &at, diag))
                return false;
            shaped = true;
        } else {
            file->fortran_order = accept(&at, "True");
            if (strcmp(key, "fortran_order") != 0 || !(file->fortran_order || accept(&at, "False")))
                return damaged(file, diag);
            ordered = true;
        }
    }
    return typed && shaped && ordered ? npy_add_parts(file, diag) : damaged(file, diag);
}

static bool read_header(npy_file *file, hbltile_diag *diag)
{
    unsigned char start[MAGIC_BYTES + 2] = {0}, length[4] = {0};
    size_t got = fread(start, 1, sizeof start, file->stream);
    if (ferror(file->stream))
        return input_failure(file->path, diag);
    if (got == 0)
        return refuse(file, diag, "is empty");
    if (memcmp(start, magic, got < MAGIC_BYTES ? got : MAGIC_BYTES) != 0)
        return refuse(file, diag, "is not a .npy file; write one with numpy.save");
    int version = start[MAGIC_BYTES];
    if (got == sizeof start && (version < 1 || version > 3))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has version %d of the .npy format; 1 to 3 can be read",
                         file->path, version);
    bool complete = fread(length, version == 1 ? 2 : 4, 1, file->stream) == 1;
    size_t bytes = length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    char dictionary[MAX_HEADER_BYTES + 1] = "";
    if (bytes > MAX_HEADER_BYTES)
        return refuse(file, diag, "has an overlong .npy header: it is damaged, or holds a structured array");
    if (!complete || fread(dictionary, 1, bytes, file->stream) != bytes)
        return ferror(file->stream) ? input_failure(file->path, diag)
                                    : refuse(file, diag, "is truncated: it ends inside its header");
    file->header_bytes = (int64_t)(sizeof start + (version == 1 ? 2 : 4) + bytes);
    return parse_dictionary(file, dictionary, diag);
}

static bool check_size(const npy_file *file, int64_t size, hbltile_diag *diag)
{
    int64_t present = size - file->header_bytes, needed = file->elements * file->item_bytes;
    return size < 0 || present >= needed ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "%s is truncated: its shape needs %" PRId64 " bytes of data, but it has %" PRId64, file->path,
                     needed, present);
}

bool npy_start(npy_file *file, FILE *stream, int64_t size, const char *path, hbltile_diag *diag)
{
    *file = (npy_file){.path = path, .stream = stream};
    if (read_header(file, diag) && check_size(file, size, diag))
        return true;
    npy_close(file);
    return false;
}

bool npy_open(npy_file *file, const char *path, hbltile_diag *diag)
{
    *file = (npy_file){0};
    FILE *stream = fopen(path, "rbe");
    return stream ? npy_start(file, stream, input_size(stream), path, diag) : input_failure(path, diag);
}

void npy_close(npy_file *file)
{
    if (file->stream)
        fclose(file->stream);
    free(file->held);
    file->stream = NULL;
    file->held = NULL;
}

void npy_write_header(FILE *stream, dtype type, int rank, const int64_t *shape)
{
    enum { PREFIX_BYTES = MAGIC_BYTES + 4, AXIS_BYTES = 24 };
    char dictionary[128 + NPY_MAX_RANK * AXIS_BYTES];
    int used = sprintf(dictionary, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                       dtype_bytes(type) == 1 ? '|' : NPY_NATIVE_ORDER, npy_kind_of(type),
                       dtype_bytes(type == DTYPE_BF16 ? DTYPE_F32 : type));
    for (int axis = 0; axis < rank; axis++)
        used += sprintf(dictionary + used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    used += sprintf(dictionary + used, "%s), }", rank == 1 ? "," : "");
    int length = (int)round_up(PREFIX_BYTES + used + 1, DATA_ALIGNMENT) - PREFIX_BYTES;
    fprintf(stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1, dictionary);
}

void npy_write(FILE *stream, dtype type, int rank, const int64_t *shape, const void *data)
{
    npy_write_header(stream, type, rank, shape);
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++)
        elements = saturating_mul(elements, shape[axis]);
    for (int64_t at = 0; type == DTYPE_BF16 && at < elements; at++)
        fwrite(&(float){(float)dtype_get(type, data, at)}, sizeof(float), 1, stream);
    if (elements && type != DTYPE_BF16)
        fwrite(data, (size_t)dtype_bytes(type), (size_t)elements, stream);
}
