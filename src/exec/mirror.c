#include "exec/mirror.h"

#include "exec/buffer.h"
#include "exec/runtime_symmetry.h"

#include <inttypes.h>
#include <stdio.h>

enum { ELEMENT_TEXT = 300 };

static struct hbl_mirror mirror_of(const array *of, const permutation *p, int64_t *strides)
{
    int64_t stride = 1;
    for (int axis = of->rank; axis-- > 0; stride *= of->shape[axis])
        strides[p->to[axis]] = stride;
    return (struct hbl_mirror){of->rank, of->type == DTYPE_F32, p->sign, of->shape, strides};
}

static int64_t image_of(const struct hbl_mirror *m, int64_t at)
{
    const int64_t width = m->shape[m->rank - 1];
    return hbl_mirrored_row(m, at / width) + at % width * m->strides[m->rank - 1];
}

/* "[2,0] is 1.5" */
static void print_element(char *words, const array *of, int64_t at, double number)
{
    int64_t stride = array_elements(of);
    int length = 0;
    for (int axis = 0; axis < of->rank; axis++) { /* the digits of all subscripts are few, since the array fits */
        stride /= of->shape[axis];
        length += snprintf(words + length, (size_t)(ELEMENT_TEXT - length), "%c%" PRId64, axis ? ',' : '[',
                           at / stride % of->shape[axis]);
    }
    snprintf(words + length, (size_t)(ELEMENT_TEXT - length), "] is %.*g", of->type == DTYPE_F32 ? 9 : 17, number);
}

bool mirror_refuse(const array *of, const permutation *p, int64_t element, double number, double image_number,
                   hbltile_diag *diag)
{
    int64_t strides[ARRAY_MAX_RANK] = {0};
    const struct hbl_mirror m = mirror_of(of, p, strides);
    char own[ELEMENT_TEXT], other[ELEMENT_TEXT];
    const int64_t image = image_of(&m, element);
    const char *kind = m.sign < 0 ? "antisymmetric" : "symmetric";
    print_element(own, of, element, number);
    print_element(other, of, image, image_number);
    const char *link = image == element ? ", not 0" : " and ", *second = image == element ? "" : other;
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the input '%s' is declared %s, but its element %s%s%s", of->name,
                     kind, own, link, second);
}

bool mirror_test_input(const array *of, const void *data, int threads, hbltile_diag *diag)
{
    for (int k = 0; of->symmetry && data && array_elements(of) && k < of->symmetry->generators.count; k++) {
        int64_t strides[ARRAY_MAX_RANK] = {0};
        const struct hbl_mirror m = mirror_of(of, &of->symmetry->generators.members[k], strides);
        const int64_t element = hbl_find_asymmetry(&m, data, threads);
        if (element >= 0)
            return mirror_refuse(of, &of->symmetry->generators.members[k], element, buffer_get(of->type, data, element),
                                 buffer_get(of->type, data, image_of(&m, element)), diag);
    }
    return true;
}

static void add_image(const array *of, void *sum, const void *data, const permutation *p, double own, double other)
{
    int64_t strides[ARRAY_MAX_RANK] = {0};
    const struct hbl_mirror m = mirror_of(of, p, strides);
    const int64_t width = of->shape[of->rank - 1], stride = strides[of->rank - 1];
    for (int64_t row = hbl_mirror_rows(&m); row-- > 0;) {
        const int64_t image = hbl_mirrored_row(&m, row);
        for (int64_t at = row * width, e = 0; e < width; at++, e++)
            buffer_set(of->type, sum, at,
                       own * hbl_element(m.narrow, sum, at) +
                           other * m.sign * hbl_element(m.narrow, data, image + e * stride));
    }
}

bool mirror_average(const array *of, void *data)
{
    if (!of->symmetry || !array_elements(of))
        return true;
    void *before = buffer_alloc(buffer_bytes(of));
    if (!before)
        return false;
    for (int level = of->rank; level-- > 0;) {
        const permutation_list *cosets = &of->symmetry->cosets[level];
        if (cosets->count > 1)
            buffer_copy(of, before, data, 1);
        for (int k = 1; k < cosets->count; k++)
            add_image(of, data, before, &cosets->members[k], k == 1 ? 1.0 / cosets->count : 1, 1.0 / cosets->count);
    }
    free(before);
    return true;
}

const char *mirror_condition(arena *a, const array *of, const char *address)
{
    text t = {.arena = a};
    for (int k = 0; k < of->symmetry->generators.count; k++) {
        int64_t strides[ARRAY_MAX_RANK] = {0};
        const struct hbl_mirror m = mirror_of(of, &of->symmetry->generators.members[k], strides);
        text_add(&t, "%shbl_find_asymmetry(&(const struct hbl_mirror){%d, %d, %d", k ? " ||\n        " : "", m.rank,
                 m.narrow, m.sign);
        for (int list = 0; list < 2; list++)
            for (int axis = 0; axis < m.rank; axis++)
                text_add(&t, "%s%" PRId64 "%s", axis ? ", " : ", (const int64_t[]){",
                         list ? m.strides[axis] : m.shape[axis], axis == m.rank - 1 ? "}" : "");
        text_add(&t, "}, %s, HBL_THREADS) >= 0", address);
    }
    return text_string(&t);
}
