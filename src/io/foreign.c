#include "io/foreign.h"

#include <fnmatch.h>
#include <string.h>

enum { TELLING_BYTES = 1024 };

#define BY_NUMPY "; load the array in Python, and save it with numpy.save"
#define AS_CSV "; save its list of entries as CSV"
#define NO_ARRAY ", not an array"
#define AT(offset, magic) offset, sizeof(magic) - 1, magic

static const struct {
    size_t offset, length;
    const char *magic, *kind;
} kinds[] = {
    {AT(0, "BZh"), "compressed with bzip2; pipe it through bzcat"},
    {AT(0, "\3757zXZ"), "compressed with xz; pipe it through xzcat"},
    {AT(0, "\x28\xb5\x2f\xfd"), "compressed with Zstandard; pipe it through zstdcat"},
    {AT(0, "\x04\x22\x4d\x18"), "compressed with LZ4; pipe it through lz4cat"},
    {AT(0, "7z\xbc\xaf"), "a 7-Zip archive; unpack it first"},
    {AT(0, "Rar!"), "a RAR archive; unpack it first"},
    {AT(257, "ustar"), "a tar archive; unpack it first, or pipe one file from `tar xOf`"},
    {AT(0, "MATLAB "), "a MATLAB .mat file; write the array with export_data or mmwrite, or read it with SciPy"},
    {AT(0, "\x89HDF"), "an HDF5 file" BY_NUMPY},
    {AT(0, "CDF\1"), "a netCDF file" BY_NUMPY},
    {AT(0, "CDF\2"), "a netCDF file" BY_NUMPY},
    {AT(0, "SIMPLE  ="), "a FITS file" BY_NUMPY},
    {AT(0, "\x80\2"), "a Python pickle" BY_NUMPY},
    {AT(0, "\x80\3"), "a Python pickle" BY_NUMPY},
    {AT(0, "\x80\4"), "a Python pickle" BY_NUMPY},
    {AT(0, "\x80\5"), "a Python pickle" BY_NUMPY},
    {AT(4, "\0\0\0\0{\""), "a safetensors file" BY_NUMPY},
    {AT(0, "GGUF"), "a GGUF model" BY_NUMPY},
    {AT(0, "RDX"), "an R workspace; write the array with Matrix::writeMM or write.csv"},
    {AT(0, "X\n\0\0\0"), "an R .rds file; write the array with Matrix::writeMM or write.csv"},
    {AT(0, "PAR1"), "a Parquet table" AS_CSV},
    {AT(0, "ARROW1"), "an Arrow table" AS_CSV},
    {AT(0, "SQLite format"), "an SQLite database" AS_CSV},
    {AT(0, "\xd0\xcf\x11\xe0"), "an Excel 97-2003 workbook, or another old Office file" AS_CSV},
    {AT(0, "\0\0\0\0\4\0\0\0"), "SPLATT's binary tensor; write it as text with `splatt convert -t coo`"},
    {AT(0, "\0\0\0\0\10\0\0\0"), "SPLATT's binary tensor; write it as text with `splatt convert -t coo`"},
    {AT(0, "\x89PNG"), "a PNG image" BY_NUMPY},
    {AT(0, "\xff\xd8\xff"), "a JPEG image" BY_NUMPY},
    {AT(0, "II*\0"), "a TIFF image" BY_NUMPY},
    {AT(0, "MM\0*"), "a TIFF image" BY_NUMPY},
    {AT(0, "%PDF"), "a PDF document" NO_ARRAY},
    {AT(0, "\177ELF"), "a compiled program" NO_ARRAY},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {AT(0, "<!DOCTYPE"), "a web page" NO_ARRAY "; its download may have failed"},
    {AT(0, "<!doctype"), "a web page" NO_ARRAY "; its download may have failed"},
    {AT(0, "<html"), "a web page" NO_ARRAY "; its download may have failed"},
    {AT(0, "<?xml"), "an XML document" NO_ARRAY},
    {AT(0, "{"), "JSON, by its first character" BY_NUMPY},
    {AT(0, "[["), "a nested list, as JSON or Python prints one" BY_NUMPY},
};

static const struct {
    const char *pattern, *kind;
} archives[] = {
    {"xl/workbook.*", "an Excel workbook" AS_CSV},       {"META-INF/manifest.xml", "an OpenDocument file" AS_CSV},
    {"Index/Document.iwa", "a Numbers document" AS_CSV}, {"word/document.xml", "a Word document" NO_ARRAY},
    {"*/data.pkl", "a PyTorch file" BY_NUMPY},
};

static bool refuse(const char *path, const char *kind, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is %s", path, kind);
}

/* Its third line starts with three letters for the values, the symmetry and the storage, such as RUA, and blanks. */
static bool is_harwell_boeing(const char *start)
{
    const char *second = strchr(start, '\n'), *third = second ? strchr(second + 1, '\n') : NULL;
    return third && fnmatch("[rcpiq][suhzr][ae]     *", third + 1, FNM_CASEFOLD) == 0;
}

bool foreign_check_bytes(const char *bytes, size_t size, const char *path, hbltile_diag *diag)
{
    if (!size)
        return refuse(path, "empty", diag);
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
        if (size >= kinds[k].offset + kinds[k].length &&
            memcmp(bytes + kinds[k].offset, kinds[k].magic, kinds[k].length) == 0)
            return refuse(path, kinds[k].kind, diag);

    char start[TELLING_BYTES + 1] = "";
    size = size < TELLING_BYTES ? size : TELLING_BYTES;
    memcpy(start, bytes, size);
    if (strlen(start) < size)
        return refuse(path, "binary data of no known kind; arrays come in .npy, .npz, .tns, .mtx and .csv files", diag);
    return !is_harwell_boeing(start) ||
           refuse(path, "a Harwell-Boeing or Rutherford-Boeing matrix; take its Matrix Market form", diag);
}

bool foreign_check_member(const char *member, const char *path, hbltile_diag *diag)
{
    for (size_t k = 0; k < sizeof archives / sizeof *archives; k++)
        if (fnmatch(archives[k].pattern, member, 0) == 0)
            return refuse(path, archives[k].kind, diag);
    return true;
}
