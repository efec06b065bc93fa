/* The type in a .npy header. NumPy writes a code such as '<f8', but reads whatever numpy.dtype takes. */
#include "io/npy.h"

#include <string.h>

enum { MAX_SPELLINGS = 7 };

static const struct {
    char kind;
    int bytes;
    const char *spellings[MAX_SPELLINGS];
} readable[] = {{'f', 2, {"f2", "e", "float16", "half"}},
                {'f', 4, {"f4", "f", "float32", "single"}},
                {'f', 8, {"f8", "d", "float64", "double", "float"}},
                {'c', 4, {"c8", "F", "complex64", "csingle"}},
                {'c', 8, {"c16", "D", "complex128", "cdouble", "complex"}},
                {'b', 1, {"b1", "?", "bool", "bool_"}},
                {'i', 1, {"i1", "b", "int8", "byte"}},
                {'i', 2, {"i2", "h", "int16", "short"}},
                {'i', 4, {"i4", "i", "int32", "intc"}},
                {'i', 8, {"i8", "q", "int64", "longlong"}},
                {'i', sizeof(long), {"l", "p", "n", "long", "int", "int_", "intp"}},
                {'u', 1, {"u1", "B", "uint8", "ubyte"}},
                {'u', 2, {"u2", "H", "uint16", "ushort"}},
                {'u', 4, {"u4", "I", "uint32", "uintc"}},
                {'u', 8, {"u8", "Q", "uint64", "ulonglong"}},
                {'u', sizeof(long), {"L", "P", "N", "ulong", "uint", "uintp"}}};

static const char *refused_contents(const char *code)
{
    if (strchr("cG", *code))
        return "complex long doubles";
    if (strchr("Oo", *code))
        return "Python objects";
    if (strchr("US", *code))
        return "strings";
    if (strchr("Mm", *code))
        return "dates or durations";
    if (strchr("fg", *code) || strcmp(code, "longdouble") == 0)
        return "long doubles";
    return "elements of an unsupported type";
}

bool npy_set_type(npy_file *file, const char *spelling, hbltile_diag *diag)
{
    const char *code = spelling + (spelling[1] && strchr("<>|=", *spelling));
    for (size_t t = 0; t < sizeof readable / sizeof *readable; t++)
        for (int s = 0; s < MAX_SPELLINGS && readable[t].spellings[s]; s++) {
            if (strcmp(code, readable[t].spellings[s]) != 0)
                continue;
            file->has_pairs = readable[t].kind == 'c';
            file->kind = (char)(file->has_pairs ? 'f' : readable[t].kind);
            file->item_bytes = readable[t].bytes;
            file->swapped = strchr("<>", *spelling) && *spelling != NPY_NATIVE_ORDER;
            file->type = file->kind == 'f' && file->item_bytes <= 4 ? DTYPE_F32 : DTYPE_F64;
            return true;
        }
    return DIAG_FAIL(
        diag, HBLTILE_INVALID, NOWHERE,
        "%s holds %s ('%s'); only floats of up to 64 bits, complex numbers of those, integers and booleans can be read",
        file->path, refused_contents(code), spelling);
}

bool npy_add_parts(npy_file *file, hbltile_diag *diag)
{
    if (!file->has_pairs)
        return true;
    if (file->rank == NPY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has too many axes for complex numbers", file->path);
    file->shape[file->rank++] = 2;
    file->elements *= 2;
    return true;
}

int npy_axis_in_order(const npy_file *file, int k)
{
    const int reversed = file->fortran_order ? file->rank - file->has_pairs : 0;
    return k < reversed ? reversed - 1 - k : k;
}
