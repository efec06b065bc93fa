#include "base/random.h"
#include "io/array_file.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(tns, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 120);

static bool read_file(coo *t, int threads, hbltile_diag *diag)
{
    array_file file;
    const bool read = array_file_open(&file, "x.tns", NULL, (tns_base){0}, diag) &&
                      array_file_read_entries(&support_arena, &file, t, threads, diag);
    array_file_close(&file);
    return read;
}

static bool read_text(const char *content, coo *t, hbltile_diag *diag)
{
    support_write_file("x.tns", content, strlen(content));
    return read_file(t, 2, diag);
}

static const char *written(const coo *t)
{
    FILE *stream = fopen("out.tns", "we");
    cr_assert(stream);
    tns_write(stream, t, 1, false);
    fclose(stream);
    return support_read_file("out.tns", NULL);
}

Test(tns, reads_files_as_people_write_them)
{
    static const char *const forms[] = {
        "# hbltile 1 shape 2 2 3\n# coordinates start at 1\n1 2 1 0.5\n2 1 3 -4\n",
        "# title\r\n\r\n# coordinates start at 0 \r\n# hbltile 1 shape 2 2 3\r\n0 1 0 0.5\r\n1 0 2 -4\r\n",
        "1 2 1 0.5\n2 1 3 -4\n",
        "# note\n\n  2\t1\t3\t-4  \r\n \r\n1 2 1 .5 # last",
        "\357\273\2771 2 1 5e-1\r\n2 1 3 -4.\r\n",
        "0 1 0 0.5\n1 0 2 -4",
        "2 1 3 -1\n1 2 1 +0.5\n2 1 3 -3\n",
        "1.000e+00 2.0 01 0.5\n2  1   3 -4\n",
        "1 2 1 0.5\r2 1 3 -4\r",
        "i j k value\n1 2 1 5D-1\n2 1 3 -4\n",
        "// note\nsptensor indices-start-at-zero\n3\n2 2 3\n2\n0 1 0 0.5\n1 0 2 -4\n",
        "%%MatrixMarket tensor coordinate real general\n%\n2 2 3 2\n1 2 1 0.5\n2 1 3 -4\n",
        "1,2,1,0.5\n2,1,3,-4\n",
        "1, 2, 1, 0.5\n2, 1, 3, -4\n",
        "Ratings, May,,\r\n,,,\r\n\"i\",\"j, or so\",k,stars,\r\n\"1\",2,1,\"0.5\",\r\n,,,,\r\n2,1,3,-4,\r\n",
        "sep=;\ni;j;k;v\n1;2;1;0,5\n2;1;3;1.996\n2;1;3;\342\210\2222.000,0\n",
        "\ti\tj\tk\tv\n0\t1\t2\t1\t0,5\n1\t2\t1\t3\t-4\n",
        "i,j,k,value,note\n1,2,1,0.5,checked\n2,1,3,-4,\n",
        ",i,j,k,v\n0,0,1,0,0.5\n1,1,0,2,-4.0\n",
        "Value,i,j,k\n0.5,1,2,1\n\"-1,004\",2,1,3\n1000,2,1,3\n",
        "3\n2 2 3\n1 2 1 0.5\n2 1 3 -4\n",
        "3\n2 2 3\n0 1 0 0.5\n1 0 2 -4\n",
        "3 2\n2 2 3\n1 2 1 0.5\n2 1 3 -4\n",
        "sptensor\n3 \n2 2 3 \n2\n1 2 1 0.5\n2 1 3 -4\n",
    };
    for (size_t f = 0; f < sizeof forms / sizeof *forms; f++) {
        coo t;
        hbltile_diag diag = {0};
        cr_assert(read_text(forms[f], &t, &diag), "form %zu: %s", f, diag.message);
        cr_expect_str_eq(written(&t), forms[0], "form %zu", f);
    }
}

Test(tns, keeps_a_shape_that_the_entries_do_not_reach)
{
    static const char *const files[] = {"2\n5 7\n1 2 0.1\n", "2\n5 7\n"};
    for (int f = 0; f < 2; f++) {
        coo t, again;
        hbltile_diag diag = {0};
        cr_assert(read_text(files[f], &t, &diag) && read_text(written(&t), &again, &diag), "%s", diag.message);
        cr_expect(again.order == 2 && again.shape[0] == 5 && again.shape[1] == 7 && again.count == 1 - f);
        cr_expect(f || again.values[0] == 0.1);
    }
}

Test(tns, names_the_malformed_line)
{
    static const char *const cases[][2] = {
        {"1 1 1\n\n# c\n1 1\n", "x.tns:4: this line has 2 fields"},
        {"1 1 1\n1 1 1 1\n", "x.tns:2: this line has 4 fields"},
        {"1 1 1\n1 x 1\n", "x.tns:2: the coordinate 'x' is not a number"},
        {"1 1 1\n1 -4 1\n", "x.tns:2: the coordinate '-4' is negative"},
        {"1 1 1\n1 1.5 1\n", "x.tns:2: the coordinate '1.5' is not whole"},
        {"1 1 0,5\n", "x.tns:1: the value '0,5' is not a number; separate"},
        {"1 99999999999999999999 1\n", "past the limit"},
        {"# title\r1 1 1\n2 2 2\n", "LF or CR LF"},
        {"1 1 1\n2 2 2 # note\r3 3 3\n", "LF or CR LF"},
        {"i j value\na b 1\n", "x.tns:1: expected an entry or a header"},
        {"2\n3 3\n1 4 1\n", "x.tns:3: the coordinate '4' of mode 2 is past the header's extent, 3"},
        {"2\n3 3\n1 3 1\n0 1 1\n", "x.tns:3: a coordinate is past the header's shape, since line 4"},
        {"2\n3 3 3\n", "x.tns:2: the header should have 2 numbers"},
        {"sptensor\n2\n3 3\n2\n1 1 1\n", "x.tns:5: the file ends after 1 entries, but its header says 2"},
        {"sptensor\n2\n", "x.tns:2: the file ends before"},
        {"1 1 9007199254740993\n2 2 1\n3 3 1\n", "x.tns:1: the value '9007199254740993' is an integer that f64 cannot"},
        {"1 1 -1700000000000000001", "is an integer that f64 cannot hold"},
        {"1 1 1e999\n", "x.tns:1: the value '1e999' is too large"},
        {"# coordinates start at 1\n1 0 1\n", "x.tns:2: a coordinate is 0, but"},
        {"# coordinates start at 0\n2\n3 3\n1 3 1\n", "x.tns:4: a coordinate is past the header's shape"},
        {"# coordinates start at 2\n2 2 1\n", "x.tns:1: the header's index base is past"},
        {"i,j,v\n1,x,2\n1,1,1\n", "x.tns:2: the coordinate 'x' is not a number"},
        {"i,j,v\nx,1,2\n1,1,1\n", "x.tns:2: the coordinate 'x' is not a number"},
        {"i,j,v\n1,1,1\n1,2,\n", "x.tns:3: this line has 2 fields"},
        {"i,j,v\n1,1,0,5\n", "x.tns:2: this line has 4 fields"},
        {"i,j,v\n1,1,1\nTotal,,1\n", "x.tns:3: the coordinate 'Total' is not a number"},
        {"1,1,\"1,234\"\n", "the comma could part thousands or decimals"},
        {"1;1;1.234\n", "the point could part thousands"},
        {"1;1;0,5\n2;2;0.5\n",
         "x.tns:2: the value '0.5' is not a number; other numbers in the file have a decimal comma"},
        {"0,1,2\n1,1,5\n", "x.tns:1: this line could be an entry, or the numbers of the columns"},
        {"% sym\n3 3 1\n1 1 1\n", "x.tns:1: this looks like Matrix Market"},
        {"%%MatrixMarket matrix coordinate real general\n2 2 1\n0 1 1\n", "x.tns:3: a coordinate is 0"},
        {"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n", "ends after 1 entries"},
        {"%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n",
         "x.tns:4: this entry and that of line 3"},
        {"%%MatrixMarket matrix coordinate real symmetric\n2 3 0\n", "x.tns:2: only a square matrix"},
        {"%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n", "x.tns:5: the file ends after 3 numbers"},
        {"tensor\n1\n2\n1\n2\n3\n", "x.tns:6: the header calls for 2 numbers, but there are more"},
        {"matrix\n2\n2 2\n1\n2\n3\n4\n", "x.tns:4: a 'matrix' goes by columns if MATLAB"},
        {"ktensor\n2\n", "holds the factors of a Tensor Toolbox model"},
        {"i,count,j\n1,5,2\n", "x.tns:2: the number '2' follows the column of values"},
        {"# nothing\n", "x.tns has no entries"},
        {"", "x.tns is empty"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        coo t;
        hbltile_diag diag = {0};
        cr_expect(!read_text(cases[c][0], &t, &diag) && strstr(diag.message, cases[c][1]), "%zu: %s", c, diag.message);
    }
}

Test(tns, parts_hold_every_entry_once)
{
    const char *content = "2\n9 9\n1 1 1\n# c\n2 2 2\n\n3 3 4\n4 4 8\n5 5 16";
    support_write_file("x.tns", content, strlen(content));
    array_file file;
    hbltile_diag diag;
    cr_assert(array_file_open(&file, "x.tns", NULL, (tns_base){0}, &diag));
    for (int parts = 1; parts < 50; parts++) {
        double sum = 0;
        for (int part = 0; part < parts; part++) {
            coo t;
            tns_summary summary;
            cr_assert(array_file_read_part(&support_arena, &file, part, parts, &t, &summary, 1, &diag));
            for (int64_t entry = 0; entry < t.count; entry++)
                sum += t.values[entry];
        }
        cr_expect_eq(sum, 31, "%d parts", parts);
    }
    array_file_close(&file);
}

Test(tns, values_are_rounded_as_by_strtod)
{
    enum { LINES = 20000 };
    static const char *const hard[] = {"9007199254740993.",
                                       "-9007199254740994",
                                       "9007199254740993.001",
                                       "0.000000000000000001",
                                       "1e23",
                                       "123456789012345678901234567890.0",
                                       "-0.5000000000000001665"};
    double *wanted = ARENA_NEW(&support_arena, double, LINES);
    FILE *stream = fopen("x.tns", "we");
    cr_assert(stream);
    uint64_t state = 1;
    for (int line = 0; line < LINES; line++) {
        char word[64];
        snprintf(word, sizeof word, "%.*f", line % 20, (random_unit(&state) - 0.3) * (double)(1 << line % 23));
        const char *value = line < (int)(sizeof hard / sizeof *hard) ? hard[line] : word;
        fprintf(stream, "%d %s\n%s", 1 + line * 100003, value, line % 1000 ? "" : "\n");
        wanted[line] = strtod(value, NULL);
    }
    fclose(stream);
    coo t;
    hbltile_diag diag = {0};
    cr_assert(read_file(&t, 1, &diag) && t.count == LINES, "%s", diag.message);
    int line = 0;
    while (line < LINES && t.values[line] == wanted[line] && t.index[0][line] == line * 100003)
        line++;
    cr_expect_eq(line, LINES, "entry %d differs", line);
}

Test(tns, transposes)
{
    coo t;
    hbltile_diag diag;
    cr_assert(read_text("1 2 3 0.5\n2 1 1 -4\n", &t, &diag));
    const coo turned = coo_transposed(&support_arena, &t, (const int[]){2, 0, 1}, 1);
    cr_expect_str_eq(written(&turned), "# hbltile 1 shape 3 2 2\n# coordinates start at 1\n1 2 1 -4\n3 1 2 0.5\n");
}

static int shared_modes(const coo *t, const int *modes, int count, int64_t a, int64_t b)
{
    int level = 0;
    while (level < count && t->index[modes[level]][a] == t->index[modes[level]][b])
        level++;
    return level;
}

Test(tns, sorts_by_any_modes)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t state = seed;
        int order = (int)random_between(&state, 1, seed % 4 ? 6 : 130), modes[130];
        coo t = coo_new(&support_arena, order, NULL, seed == 1 ? 100000 : random_between(&state, 0, 3000));
        for (int mode = 0; mode < order; mode++) {
            t.shape[mode] = random_between(&state, 1, INT64_C(1) << random_between(&state, 0, 30));
            for (int64_t entry = 0; entry < t.count; entry++)
                if (random_between(&state, 0, order / 2) == 0)
                    t.index[mode][entry] = (int32_t)random_between(&state, 0, t.shape[mode] - 1);
            modes[mode] = (int)((mode + seed) % order);
        }
        int count = (int)random_between(&state, order / 2, order);
        int64_t *entries = ARENA_NEW(&support_arena, int64_t, t.count);
        uint16_t *shared = ARENA_NEW(&support_arena, uint16_t, t.count);
        coo_sort(&t, modes, count, entries, shared, 2);
        bool right = true;
        for (int64_t at = 1; at < t.count; at++) {
            int64_t a = entries[at - 1], b = entries[at];
            int level = shared_modes(&t, modes, count, a, b);
            right &= shared[at] == level;
            right &= level == count ? a < b : t.index[modes[level]][a] < t.index[modes[level]][b];
        }
        cr_assert(right, "seed %d", (int)seed);
    }
}
