/* C += A B, for row-major matrices whose sizes and row lengths are known only at run time. */
void matmul(int m, int n, int k, const double *a, int lda, const double *b, int ldb, double *c, int ldc);

void matmul(int m, int n, int k, const double *a, int lda, const double *b, int ldb, double *c, int ldc)
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            double sum = 0;
            for (int p = 0; p < k; p++)
                sum += a[i * lda + p] * b[p * ldb + j];
            c[i * ldc + j] += sum;
        }
}
