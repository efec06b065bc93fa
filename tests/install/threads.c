/* Built against the installed library: each thread parses, bounds, compiles and runs a program of its own. */
#include <hbltile.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 4, LENGTH = 200 };

typedef struct {
    double a[LENGTH][LENGTH], c[LENGTH][LENGTH];
    int factor;
    hbltile_diag diag;
} job;

static void *work(void *context)
{
    job *j = context;
    char source[100], *json = NULL;
    snprintf(source, sizeof source, "size i, j, k = %d; C[i,j] = A[i,k] * A[k,j]", LENGTH);
    for (int i = 0; i < LENGTH; i++)
        j->a[i][i] = j->factor;
    hbltile_program *program = NULL;
    hbltile_kernel *kernel = NULL;
    const int failed = hbltile_program_parse(&program, source, strlen(source), NULL, &j->diag) ||
                       hbltile_bound(&json, program, NULL, &j->diag) ||
                       hbltile_kernel_compile(&kernel, program, NULL, &j->diag) ||
                       hbltile_kernel_run(kernel, (const void *[]){j->a}, (void *[]){j->c}, &j->diag);
    hbltile_free(json);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
    return failed ? j->diag.message : NULL;
}

int main(void)
{
    static job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        jobs[t].factor = t + 1;
        if (pthread_create(&threads[t], NULL, work, &jobs[t]))
            return 1;
    }
    for (int t = 0; t < THREADS; t++) {
        void *message;
        pthread_join(threads[t], &message);
        printf("%g%s\n", jobs[t].c[LENGTH - 1][LENGTH - 1], message ? (const char *)message : "");
    }
    return 0;
}
