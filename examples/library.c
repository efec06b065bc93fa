/* Bounds, compiles and runs a matrix product through the library. */
#include <hbltile.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    const char *source = "size i, k = 2; size j = 3; C[i,j] = A[i,k] * B[k,j]";
    const double a[2][2] = {{1, 2}, {3, 4}}, b[2][3] = {{1, 0, 1}, {0, 1, 1}};
    double c[2][3] = {{0}};

    hbltile_diag diag;
    hbltile_options *options = NULL;
    hbltile_program *program = NULL;
    hbltile_kernel *kernel = NULL;
    char *json = NULL;
    const int failed = hbltile_options_new(&options, &diag) || hbltile_options_set(options, "cache", "32KiB", &diag) ||
                       hbltile_program_parse(&program, source, strlen(source), options, &diag) ||
                       hbltile_bound(&json, program, options, &diag) ||
                       hbltile_kernel_compile(&kernel, program, options, &diag) ||
                       hbltile_kernel_run(kernel, (const void *[]){a, b}, (void *[]){c}, &diag);
    if (failed)
        fprintf(stderr, "%d:%d: %s\n", diag.line, diag.column, diag.message);
    else
        printf("%s\nThe last row of C is %g %g %g\n", json, c[1][0], c[1][1], c[1][2]);

    hbltile_free(json);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
    hbltile_options_free(options);
    return failed;
}
