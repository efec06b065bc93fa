#include "io/npy.h"
#include "io/output.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

TestSuite(npy, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 120);

static arena *const a = &support_arena;

static void run_numpy(const char *script)
{
    const char *command[] = {"/usr/bin/python3", "-c", arena_format(a, "import numpy as np\n%s", script), NULL};
    cr_assert(support_run(command) == 0, "%s", script);
}

static void *read_whole(npy_file *file, const char *path, dtype type)
{
    hbltile_diag diag;
    cr_assert(npy_open(file, path, &diag), "%s", diag.message);
    void *data = arena_alloc(a, (size_t)file->elements, (size_t)dtype_bytes(type));
    cr_assert(npy_read(file, type, data, &diag), "%s", diag.message);
    npy_close(file);
    return data;
}

static void write_with_header(const char *path, const char *dictionary, const void *data, size_t bytes)
{
    size_t length = strlen(dictionary);
    char *contents = arena_format(a, "\x93NUMPY\x01_%c_%s%*s", (int)length, dictionary, (int)bytes, "");
    contents[7] = contents[9] = 0;
    memcpy(contents + 10 + length, data, bytes);
    support_write_file(path, contents, 10 + length + bytes);
}

Test(npy, reads_every_type_order_and_version_that_numpy_writes)
{
    enum { TYPES = 12, FILES = TYPES * 4, ELEMENTS = 3 * 50 * 31 /* more than a chunk */ };
    run_numpy("x = (np.arange(3 * 50 * 31) % 101 - 50).reshape(3, 50, 31)\n"
              "forms = [(t, e, o) for t in 'f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1'.split() for e in '<>' for o in 'CF']\n"
              "for n, (t, e, o) in enumerate(forms):\n"
              "    with open(f'{n}.npy', 'wb') as f:\n"
              "        y = (abs(x) if t[0] == 'u' else x).astype(e + t, order=o)\n"
              "        np.lib.format.write_array(f, y, version=(n % 3 + 1, 0))\n"
              "np.save('half.npy', np.array([2.0**-24, -np.inf, np.nan, 65504], 'f2'))");
    npy_file file;
    for (int n = 0; n < FILES; n++) {
        const char *path = arena_format(a, "%d.npy", n);
        const float *narrow = read_whole(&file, path, DTYPE_F32);
        const double *wide = read_whole(&file, path, DTYPE_F64);
        cr_assert(file.rank == 3 && file.shape[0] == 3 && file.shape[2] == 31 && file.elements == ELEMENTS);
        cr_assert(file.type == (n / 4 < 2 ? DTYPE_F32 : DTYPE_F64));
        int wrong = 0;
        for (int at = 0; at < ELEMENTS; at++) {
            double x = at % 101 - 50, wanted = n / 4 == TYPES - 1 ? x != 0 : n / 4 >= 7 ? fabs(x) : x;
            wrong += wide[at] != wanted || narrow[at] != wanted;
        }
        cr_assert(wrong == 0, "%s", path);
    }
    const double *half = read_whole(&file, "half.npy", DTYPE_F64);
    cr_assert(half[0] == 0x1p-24 && half[1] == -INFINITY && isnan(half[2]) && half[3] == 65504);
}

static void save(const char *path, dtype type, int rank, const int64_t *shape, const void *data)
{
    output_file file;
    cr_assert(output_open(&file, path, NULL));
    npy_write(file.stream, type, rank, shape, data);
    cr_assert(output_finish(&file, NULL) && output_commit(&file, 1, NULL));
    output_release(&file);
}

Test(npy, numpy_reads_what_is_written)
{
    save("matrix.npy", DTYPE_F32, 2, (int64_t[]){2, 3}, (float[]){0, 1, 2, 3, 4, 5});
    save("vector.npy", DTYPE_F64, 1, (int64_t[]){2}, (double[]){0.1, -3});
    save("scalar.npy", DTYPE_F64, 0, NULL, (double[]){7});
    save("empty.npy", DTYPE_F64, 2, (int64_t[]){0, 3}, NULL);
    run_numpy("m, v, s, e = (np.load(n + '.npy') for n in ('matrix', 'vector', 'scalar', 'empty'))\n"
              "assert m.dtype == 'f4' and m.tolist() == [[0, 1, 2], [3, 4, 5]] and v.tolist() == [0.1, -3]\n"
              "assert s.shape == () and s == 7 and e.shape == (0, 3)");
}

Test(npy, takes_the_spellings_of_types_that_numpy_takes)
{
    enum { SPELLINGS = 16 };
    run_numpy("for n, t in enumerate('<d >d float64 double f >e float32 ? bool b B <q >i l uint16 int'.split()):\n"
              "    with open(f'{n}.npy', 'wb') as f:\n"
              "        np.lib.format.write_array_header_1_0(f, dict(descr=t, fortran_order=False, shape=(3,)))\n"
              "        f.write(np.array([0, 1, 1], t).tobytes())");
    for (int n = 0; n < SPELLINGS; n++) {
        npy_file file;
        const double *x = read_whole(&file, arena_format(a, "%d.npy", n), DTYPE_F64);
        cr_expect(x[0] == 0 && x[1] == 1 && x[2] == 1, "spelling %d", n);
    }
}

Test(npy, takes_the_headers_of_other_writers)
{
    const char *const dictionaries[] = {"{'shape': (2L,), 'fortran_order': False, 'descr': '=f8'}\n",
                                        "{\"descr\":\"f8\",\"fortran_order\":True,\"shape\":(1,2)}",
                                        "{ 'descr' : '|f8' , 'fortran_order' : False , 'shape' : ( 2 , 1 , ) , }  \n"};
    for (size_t d = 0; d < sizeof dictionaries / sizeof *dictionaries; d++) {
        npy_file file;
        write_with_header("x.npy", dictionaries[d], (double[]){4, 5}, 16);
        const double *x = read_whole(&file, "x.npy", DTYPE_F64);
        cr_assert(file.elements == 2 && x[0] == 4 && x[1] == 5, "%s", dictionaries[d]);
    }
}

static void assert_refused(const char *path, const char *cause)
{
    npy_file file;
    hbltile_diag diag;
    cr_assert_not(npy_open(&file, path, &diag), "%s", cause);
    cr_assert(strstr(diag.message, path) && strstr(diag.message, cause), "%s", diag.message);
}

Test(npy, names_what_is_wrong_with_a_file)
{
    const char *const cases[][3] = {{"'<c32'", "(1,)", "complex long doubles"},
                                    {"'|O'", "(1,)", "Python objects"},
                                    {"'<U3'", "(1,)", "strings"},
                                    {"[('a', '<f8')]", "(1,)", "structured"},
                                    {"'<f8'", "(-1,)", "damaged"},
                                    {"'<f8'", "(3,)", "truncated"},
                                    {"'<f8'", "(4294967296, 4294967296)", "too large"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        write_with_header(
            "x.npy", arena_format(a, "{'descr': %s, 'fortran_order': False, 'shape': %s}", cases[c][0], cases[c][1]),
            (double[]){4, 5}, 16);
        assert_refused("x.npy", cases[c][2]);
    }
    support_write_file("x.npy", "1,2,3\n4,5,6\n", 12);
    assert_refused("x.npy", "not a .npy file");
    assert_refused("absent.npy", "cannot read");
    assert_refused(".", "cannot read");
}

Test(npy, every_truncation_is_refused)
{
    save("whole.npy", DTYPE_F64, 1, (int64_t[]){2}, (double[]){4, 5});
    size_t size;
    const char *whole = support_read_file("whole.npy", &size);
    for (size_t kept = 0; kept < size; kept++) {
        support_write_file("cut.npy", whole, kept);
        assert_refused("cut.npy", kept ? "truncated" : "empty");
    }
}

Test(npy, a_pipe_that_ends_early_is_refused)
{
    save("whole.npy", DTYPE_F64, 1, (int64_t[]){2}, (double[]){4, 5});
    size_t size;
    const char *whole = support_read_file("whole.npy", &size);
    for (size_t missing = 0; missing < 2; missing++) {
        int ends[2];
        cr_assert(pipe(ends) == 0 && write(ends[1], whole, size - missing) > 0 && close(ends[1]) == 0);
        npy_file file;
        double x[2];
        cr_assert(npy_open(&file, arena_format(a, "/dev/fd/%d", ends[0]), NULL));
        cr_assert(npy_read(&file, DTYPE_F64, x, NULL) == !missing);
        npy_close(&file);
        close(ends[0]);
    }
}
