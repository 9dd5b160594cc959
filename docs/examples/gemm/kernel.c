/* C = A B in float64, blocked for the caches. Compiled once for each register tile, MR by NR, and vector width. */

#define VECTORS (NR / LANES)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define ROUNDED_UP(a, b) (((a) + (b) - 1) / (b) * (b))

typedef double vector __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef long long index;

/* `across` steps along the rows of A or the columns of B, and `along` along the shared dimension. */
typedef struct {
    const double *data;
    index across, along;
    double *panels;
    index packing;
} operand;
enum { UNPACKED, PACKED_HERE, PREPACKED };

/* One tile of C, summed in registers. Constant strides make this the packed kernel. */
INLINE void tile(const int vectors, index depth, const double *a, index a_across, index a_along, const double *b,
                 index b_across, index b_along, double *c, index c_stride, index rows, index columns, int first) {
    vector sums[MR][VECTORS];
    UNROLLED for (int i = 0; i < MR; i++)
        UNROLLED for (int v = 0; v < vectors; v++) {
            __builtin_prefetch(c + i * c_stride + v * LANES + LANES - 1, 1);
            sums[i][v] = (vector){0};
        }
    _Pragma("GCC unroll 2") for (index p = 0; p < depth; p++, a += a_along, b += b_along) {
        vector row[VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (b_across == 1) row[v] = *(const vector *)(b + v * LANES);
            else UNROLLED for (int l = 0; l < LANES; l++) row[v][l] = b[(v * LANES + l) * b_across];
        }
        UNROLLED for (int i = 0; i < MR; i++)
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] += a[i * a_across] * row[v];
    }
    if (rows == MR && columns == vectors * LANES) {
        UNROLLED for (int i = 0; i < MR; i++)
            UNROLLED for (int v = 0; v < vectors; v++) {
                vector *out = (vector *)(c + i * c_stride + v * LANES);
                if (!first) sums[i][v] += *out;
                *out = sums[i][v];
            }
        return;
    }
    double edge[MR][NR];
    UNROLLED for (int i = 0; i < MR; i++)
        UNROLLED for (int v = 0; v < vectors; v++) *(vector *)&edge[i][v * LANES] = sums[i][v];
    for (index i = 0; i < rows; i++)
        for (index j = 0; j < columns; j++) c[i * c_stride + j] = (first ? 0 : c[i * c_stride + j]) + edge[i][j];
}

/* Each kind of tile is a function of its own, so that it has all the registers. */
#define TILE(name, vectors, a_across, a_along, b_across, b_along)                                                  \
    static __attribute__((noinline)) void name(index depth, const double *a, index across_a, index along_a,        \
                                               const double *b, index across_b, index along_b, double *c,          \
                                               index c_stride, index rows, index columns, int first) {             \
        tile(vectors, depth, a, a_across, a_along, b, b_across, b_along, c, c_stride, rows, columns, first);       \
    }
TILE(both_packed, VECTORS, 1, MR, 1, NR)
TILE(rows_of_a, VECTORS, across_a, 1, 1, NR)
TILE(rows_of_b, VECTORS, across_a, along_a, 1, along_b)
TILE(any_layout, VECTORS, across_a, along_a, across_b, along_b)
TILE(one_vector, 1, across_a, along_a, 1, NR)

/* Panels of `width` lines each, in the order that the kernel reads them, padded with zeros. */
INLINE void pack(const double *restrict from, index across, index along, index lines, index depth, const int width,
                 double *restrict to) {
    index whole = lines / width * width;
    if (across == 1) /* read each stored row once, from end to end */
        for (index p = 0; p < depth; p++)
            for (index line = 0; line < whole; line += width)
                __builtin_memcpy(to + line * depth + p * width, from + p * along + line, width * sizeof(double));
    else
        for (index line = 0; line < whole; line += width)
            for (index p = 0; p < depth; p++)
                UNROLLED for (int i = 0; i < width; i++)
                    to[line * depth + p * width + i] = from[(line + i) * across + p * along];
    for (index p = 0; p < depth && whole < lines; p++)
        for (int i = 0; i < width; i++)
            to[whole * depth + p * width + i] = whole + i < lines ? from[(whole + i) * across + p * along] : 0;
}

/* The panels of one block. Unpacked, only a last, partial panel is copied, so that no read goes past the end. */
INLINE const double *block(const operand *x, index total, index start, index lines, index p, index depth, int width) {
    if (x->packing == PREPACKED) return x->panels + p * ROUNDED_UP(total, width) + start * depth;
    index skipped = x->packing == UNPACKED ? lines / width * width : 0;
    pack(x->data + (start + skipped) * x->across + p * x->along, x->across, x->along, lines - skipped, depth, width,
         x->panels);
    return x->panels;
}

void prepack(const operand *x, index lines, index k, index kc, index is_a) {
    for (index p = 0; p < k; p += kc) {
        const double *from = x->data + p * x->along;
        if (is_a) pack(from, x->across, x->along, lines, LEAST(kc, k - p), MR, x->panels + p * ROUNDED_UP(lines, MR));
        else pack(from, x->across, x->along, lines, LEAST(kc, k - p), NR, x->panels + p * ROUNDED_UP(lines, NR));
    }
}

/* mc is a multiple of MR, and nc of NR. With `rows_inside`, a panel of B stays in the nearest cache; else one of A. */
void gemm(index m, index n, index k, const operand *a, const operand *b, double *c, index mc, index nc, index kc,
          index rows_inside) {
    for (index j0 = 0; j0 < n; j0 += nc)
        for (index p = 0; p < k; p += kc) {
            index columns = LEAST(nc, n - j0), depth = LEAST(kc, k - p);
            const double *b_block = block(b, n, j0, columns, p, depth, NR);
            for (index i0 = 0; i0 < m; i0 += mc) {
                index rows = LEAST(mc, m - i0);
                const double *a_block = block(a, m, i0, rows, p, depth, MR);
                for (index outer = 0; outer < (rows_inside ? columns : rows); outer += rows_inside ? NR : MR)
                    for (index inner = 0; inner < (rows_inside ? rows : columns); inner += rows_inside ? MR : NR) {
                        index i = rows_inside ? inner : outer, j = rows_inside ? outer : inner;
                        index tall = LEAST(MR, rows - i), wide = LEAST(NR, columns - j);
                        int a_raw = a->packing == UNPACKED && tall == MR, b_raw = b->packing == UNPACKED && wide == NR;
                        const double *left = a_raw ? a->data + (i0 + i) * a->across + p * a->along
                                                   : a_block + (a->packing == UNPACKED ? 0 : i * depth);
                        const double *right = b_raw ? b->data + (j0 + j) * b->across + p * b->along
                                                    : b_block + (b->packing == UNPACKED ? 0 : j * depth);
                        double *out = c + (i0 + i) * n + j0 + j;
                        index a_across = a_raw ? a->across : 1, a_along = a_raw ? a->along : MR;
                        if (wide <= NR - LANES) /* a narrow edge, whose padding would be wasted work */
                            for (index v = 0; v < wide; v += LANES)
                                one_vector(depth, left, a_across, a_along, right + v, 1, NR, out + v, n, tall,
                                           LEAST(LANES, wide - v), p == 0);
                        else
                            (b_raw ? b->across == 1 ? rows_of_b : any_layout
                                   : !a_raw ? both_packed : a_along == 1 ? rows_of_a : rows_of_b)(
                                depth, left, a_across, a_along, right, b->across, b_raw ? b->along : NR, out, n, tall,
                                wide, p == 0);
                    }
            }
        }
}
