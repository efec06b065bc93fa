/* Moves a window of an array. The library compiles this text, and `emit` copies it into its files. */
#include <stdint.h>
#include <string.h>

struct hbl_window {
    int rank, indices;
    int element_bytes;
    int64_t cell;         /* the elements of the trailing axes that the window has whole, which `rank` leaves out */
    unsigned char pad[8]; /* one element */
    /* For each axis: the array's extent, the window's, and its corner as a constant and a multiple of each index. */
    const int64_t *axes;
};

static inline int64_t hbl_window_corner(const struct hbl_window *w, const int64_t *axis, const int64_t *at)
{
    int64_t corner = axis[2];
    for (int k = 0; k < w->indices; k++)
        corner += axis[3 + k] * at[k];
    return corner;
}

/* Where a window that lies inside the array starts. */
static inline char *hbl_window_start(const struct hbl_window *w, const int64_t *at, char *whole)
{
    int64_t offset = 0;
    const int64_t *axis = w->axes;
    for (int k = 0; k < w->rank; k++, axis += 3 + w->indices)
        offset = offset * axis[0] + hbl_window_corner(w, axis, at);
    return whole + offset * w->cell * w->element_bytes;
}

static inline void hbl_window_pad(const struct hbl_window *w, char *part, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += w->element_bytes)
        memcpy(part + done, w->pad, (size_t)w->element_bytes);
}

/* From this axis inward. */
static inline void hbl_window_move(const struct hbl_window *w, const int64_t *at, char *whole, char *part, int writes,
                                   int first_axis)
{
    const int64_t width = 3 + w->indices, *axis = w->axes + first_axis * width;
    int64_t whole_step = w->cell * w->element_bytes, part_step = whole_step;
    for (int k = first_axis + 1; k < w->rank; k++) {
        whole_step *= w->axes[k * width];
        part_step *= w->axes[k * width + 1];
    }
    const int64_t corner = hbl_window_corner(w, axis, at);
    int64_t from = corner < 0 ? -corner : 0, to = axis[0] - corner < axis[1] ? axis[0] - corner : axis[1];
    if (to <= from || !whole_step)
        from = to = 0;
    if (!writes) {
        hbl_window_pad(w, part, from * part_step);
        hbl_window_pad(w, part + to * part_step, (axis[1] - to) * part_step);
    }
    for (int64_t k = from; k < to; k++) {
        char *outer = whole + (corner + k) * whole_step, *inner = part + k * part_step;
        if (first_axis + 1 < w->rank) {
            hbl_window_move(w, at, outer, inner, writes, first_axis + 1);
        } else {
            memcpy(writes ? outer : inner, writes ? inner : outer, (size_t)((to - from) * part_step));
            break;
        }
    }
}
