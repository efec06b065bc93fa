/* Files are read as they are meant, or refused. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(inputs);

#define DOT "hbltile run 'array A[3,3] sparse; array B[3,3] sparse; s = A[i,j] * B[i,j]' "
#define NUMPY(script) "/usr/bin/python3 -c \"import numpy as np; " script "\""

static void write_tensors(void)
{
    shell_write_file("zero.tns", "0 1 5\n1 0 7\n1 1 2\n2 2 1\n");
    shell_write_file("open.tns", "1 1 10\n2 2 3\n");
}

Test(inputs, files_that_may_differ_in_their_base_need_the_option)
{
    write_tensors();
    shell_expect_refusal(DOT "--in A=zero.tns --in B=open.tns", 1, "add --index-base 0");
    shell_expect_refusal(DOT "--in A=open.tns --in B=zero.tns", 1, "those of open.tns could start at 0 or at 1");
    shell_expect_refusal("hbltile bound 's = A[i,j] + B[k,l]' --in A=zero.tns --in B=open.tns", 1, "--index-base");
    shell_expect_refusal(DOT "--in A=zero.tns --in B=open.tns --index-base 1", 1, "zero.tns:1: a coordinate is 0");
    shell_expect_refusal(DOT "--index-base 2", 2, "0 or 1");

    const char *report = shell_output(DOT "--in A=zero.tns --in B=open.tns --index-base 0");
    shell_expect_words(report, "it is 23\n");
    shell_expect_words(report, "open.tns, index base 0");

    shell_write_file("said.tns", "# coordinates start at 1\n1 1 10\n2 2 3\n");
    shell_expect_words(shell_output(DOT "--in A=zero.tns --in B=said.tns"), "it is 6\n");
    json_t *answer = shell_json(DOT "--in A=zero.tns --in B=said.tns --json");
    cr_expect(json_integer_at(answer, "index_base.A") == 0 && json_integer_at(answer, "index_base.B") == 1);
}

Test(inputs, every_verb_reports_the_base)
{
    write_tensors();
    json_t *answer = shell_json("hbltile cp open.tns --rank 1 --index-base 0 --json");
    cr_expect(json_integer_at(answer, "index_base") == 0 && json_integer_at(answer, "shape.0") == 3);
    shell_expect_words(shell_output("hbltile cp open.tns --rank 1"), "2 x 2, 2 entries, index base 1");
    cr_expect(json_integer_at(shell_json("hbltile bound 's = A[i,j]' --in A=zero.tns --json"), "index_base.A") == 0);
    shell_expect_words(shell_output("hbltile show 's = A[i,j]' --in A=open.tns"), "A is read with index base 1");
}

Test(inputs, written_files_read_back_under_any_option)
{
    write_tensors();
    shell_output("hbltile run 'C[i,j] = A[i,j]' --in A=open.tns --index-base 0 --out C=from0.tns");
    shell_output("hbltile run 'C[i,j] = A[i,j]' --in A=from0.tns --out C=from1.tns");
    cr_expect_str_eq(shell_read_file("from0.tns"), "# hbltile 1 shape 3 3\n# coordinates start at 0\n1 1 10\n2 2 3\n");
    cr_expect_str_eq(shell_read_file("from1.tns"), "# hbltile 1 shape 3 3\n# coordinates start at 1\n2 2 10\n3 3 3\n");
    shell_expect_words(shell_output(DOT "--in A=from0.tns --in B=from1.tns"), "it is 109\n");
    shell_expect_words(shell_output(DOT "--in A=open.tns --in B=from1.tns --index-base 0"), "it is 109\n");
}

Test(inputs, integers_are_exact_and_do_not_widen_floats)
{
    shell_output(NUMPY("np.save('x', np.ones(2, 'f4')); np.save('mask', [True, False]); np.save('labels', [3, 2**30]);"
                       "np.save('wide', [1, 2**24 + 1]); np.save('huge', [1, 2**53 + 1]); np.save('big', [1, 1e39])"));
#define WITH "hbltile run 's = x[i] * k[i]' --in x=x.npy --in k="
    shell_expect_words(shell_output(WITH "mask.npy"), "s  f32");
    shell_expect_words(shell_output(WITH "labels.npy"), "s  f32");
    shell_expect_words(shell_output("cat labels.npy | " WITH "-"), "it is 1.073742e+09");
    shell_expect_words(shell_output(WITH "wide.npy"), "it is 16777218\n");
    shell_expect_refusal(WITH "wide.npy --dtype f32", 1, "wide.npy: it has an integer that f32 cannot hold");
    shell_expect_refusal(WITH "huge.npy", 1, "huge.npy: it has an integer that f64 cannot hold");
    shell_expect_refusal(WITH "big.npy --dtype f32", 1, "too large for f32");
    shell_write_file("big.tns", "2 1e39\n");
    shell_expect_refusal(WITH "big.tns --dtype f32", 1, "too large for f32");
}
