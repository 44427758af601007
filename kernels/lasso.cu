// Small LASSO problems by an active-set search, one to a warp. docs/lasso.md gives the method, and
// gpu_dr/ops/batched_lasso/search_cpu.py is its twin. Every scalar is the same in all 32 lanes, and each
// function that writes to memory ends on a barrier.
// variants: real=float32,float64

#define ALL_LANES 0xffffffffu
// These loops are a few turns long, and unrolling them all doubles the time to compile.
#define FOR_LANES(i, count) _Pragma("unroll 1") for (int i = threadIdx.x; i < (count); i += 32)
#define NEIGHBOURS 16

// Explained in gpu_dr/ops/batched_lasso/rules.py, whose KERNEL_RULES has this order.
struct Rules {
    double descent, shortcut, eagerness, rounding, dependent, coarse, tolerance, residual_tolerance,
        gap_tolerance, no_penalty, free_rounds, refactor_every, most_failed_checks;
};

__device__ inline double warp_sum(double value) {
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(ALL_LANES, value, step);
    return __shfl_sync(ALL_LANES, value, 0);
}

__device__ inline double warp_max(double value) {
    for (int step = 16; step; step /= 2)
        value = fmax(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// The index that goes with the largest value, which replaces `value`.
__device__ inline int warp_best(double& value, int index) {
    const double best = warp_max(value);
    const unsigned holders = __ballot_sync(ALL_LANES, value == best);
    value = best;
    return __shfl_sync(ALL_LANES, index, holders ? __ffs(holders) - 1 : 0);
}

// The k columns in use. The rows of `basis` combine them into orthonormal vectors.
struct Support {
    int k, capacity, stride;  // an odd stride, so that rows and columns both miss bank conflicts
    double *basis, *norm, *sign, *x, *products, *direction, *weights;
    int* column;

    __device__ double& entry(int row, int slot) const { return basis[(int64)row * stride + slot]; }

    __device__ double row_times(int row, const double* vector) const {
        double sum = 0;
#pragma unroll 2
        for (int slot = 0; slot < k; slot++) sum += entry(row, slot) * vector[slot];
        return sum;
    }

    __device__ double weighted_rows(int slot) const {
        double sum = 0;
#pragma unroll 2
        for (int row = 0; row < k; row++) sum += weights[row] * entry(row, slot);
        return sum;
    }

    // Sets `direction` to `factor` times the inverse Gram matrix times `products`.
    __device__ double solve(double factor) {
        double energy = 0;
        FOR_LANES(row, k) {
            const double weight = row_times(row, products);
            weights[row] = weight;
            energy += weight * weight;
        }
        __syncwarp();
        FOR_LANES(slot, k) direction[slot] = factor * weighted_rows(slot);
        __syncwarp();
        return warp_sum(energy);
    }

    // Points `direction` to cancel a new column. Gives the squared norm of what is left of it.
    __device__ double aim(double new_sign, double energy, double dependent, double& reach) {
        const double distance2 = energy - solve(-new_sign);
        double terms = 0;
        FOR_LANES(slot, k) terms += fabs(direction[slot]) * norm[slot];
        reach = sqrt(energy) + warp_sum(terms);
        return fmax(distance2, dependent * reach * reach);
    }

    __device__ void extend(double new_sign, double distance2) {
        const double inverse = 1 / sqrt(distance2);
        FOR_LANES(slot, k) {
            entry(k, slot) = inverse * direction[slot];
            entry(slot, k) = 0;
        }
        if (threadIdx.x == 0) entry(k, k) = new_sign * inverse;
        k++;
        __syncwarp();
    }

    // Shortens `length` to where a slot reaches zero along `direction`. Gives that slot, or -1.
    __device__ int room(double& length) const {
        int blocked = -1;
        FOR_LANES(slot, k) {
            const double speed = -sign[slot] * direction[slot];
            const double distance = fmax(sign[slot] * x[slot], 0.0);
            if (distance < speed * length) length = distance / speed, blocked = slot;
        }
        double nearest = -length;
        blocked = warp_best(nearest, blocked);
        length = -nearest;
        return blocked;
    }

    __device__ void move(double length) {
        FOR_LANES(slot, k) x[slot] += length * direction[slot];
        __syncwarp();
    }

    // Reflects the basis until only its last row holds `gone`, and drops both. The last slot takes
    // its place. Projects `direction` to match, and gives the squared norm that this takes off.
    __device__ double remove(int gone) {
        const int last = k - 1;
        double energy = 0;
        FOR_LANES(row, k) energy += entry(row, gone) * entry(row, gone);
        const double pivot = -copysign(sqrt(warp_sum(energy)), entry(last, gone));
        const double lost = direction[gone] / pivot;
        FOR_LANES(row, k) weights[row] = entry(row, gone) - (row == last ? pivot : 0.0);
        __syncwarp();
        const double scale = 1 / (pivot * weights[last]);
        FOR_LANES(slot, k) {
            const double mixed = scale * weighted_rows(slot);
            for (int row = 0; row < k; row++) entry(row, slot) += weights[row] * mixed;
            direction[slot] -= lost * entry(last, slot);
        }
        __syncwarp();
        FOR_LANES(row, last) entry(row, gone) = entry(row, last);
        if (threadIdx.x == 0) {
            column[gone] = column[last], norm[gone] = norm[last], sign[gone] = sign[last];
            x[gone] = x[last], direction[gone] = direction[last];
        }
        k = last;
        __syncwarp();
        return lost * lost;
    }

    __device__ double term_norms() const {
        double total = 0;
        FOR_LANES(slot, k) total += norm[slot] * fabs(x[slot]);
        return warp_sum(total);
    }

    __device__ double penalty_for(double penalty, double surplus) const {
        double slope = 0;
        FOR_LANES(row, k) {
            const double weight = row_times(row, sign);
            slope += weight * weight;
        }
        slope = warp_sum(slope);
        return k ? sqrt(fmax(penalty * penalty - surplus / slope, 0.0)) : 0.0;
    }
};

struct Search : Support {
    Rules rules;
    const real* a;
    int m, p, copy_stride, steps;
    double *y, *residual, *scores, *candidate;
    real* copies;  // of the support's columns
    double penalty, misfit, top, y_norm, precision;

    __device__ real* copy_of(int slot) const { return copies + (int64)slot * copy_stride; }

    __device__ double copy_times(int slot, const double* vector) const {
        const real* values = copy_of(slot);
        double sum = 0;
#pragma unroll 2
        for (int i = 0; i < m; i++) sum += values[i] * vector[i];
        return sum;
    }

    __device__ double update_residual() {
        double energy = 0;
        FOR_LANES(i, m) {
            double rest = y[i];
            for (int slot = 0; slot < k; slot++) rest -= x[slot] * copy_of(slot)[i];
            residual[i] = rest;
            energy += rest * rest;
        }
        __syncwarp();
        return warp_sum(energy);
    }

    // Sets `products` to the support's scores less their due.
    __device__ void measure() {
        misfit = update_residual();
        FOR_LANES(slot, k) products[slot] = copy_times(slot, residual) - penalty * sign[slot];
        __syncwarp();
    }

    // Scores the columns outside the support. Gives the sum of all squared scores.
    __device__ double score_all() {
        update_residual();
        double energy = 0, peak = 0;
        FOR_LANES(j, p) {
            double score = 0;
#pragma unroll 8
            for (int i = 0; i < m; i++) score += a[(int64)i * p + j] * residual[i];
            scores[j] = fabs(score);
            energy += score * score;
        }
        __syncwarp();
        FOR_LANES(slot, k) scores[column[slot]] = 0;
        __syncwarp();
        FOR_LANES(j, p) peak = fmax(peak, scores[j]);
        top = warp_max(peak);
        return warp_sum(energy);
    }

    __device__ int take_best(double threshold) {
        int best = -1;
        FOR_LANES(j, p) if (scores[j] > threshold) threshold = scores[j], best = j;
        best = warp_best(threshold, best);
        if (threadIdx.x == 0 && best >= 0) scores[best] = 0;
        __syncwarp();
        return best;
    }

    // Sets `products` to column j times the support. Gives its squared norm, and its score.
    __device__ double compare(int j, double& score) {
        double energy = 0, sum = 0;
        FOR_LANES(i, m) {
            const double value = a[(int64)i * p + j];
            candidate[i] = value;
            energy += value * value, sum += value * y[i];
        }
        __syncwarp();
        FOR_LANES(slot, k) {
            products[slot] = copy_times(slot, candidate);
            sum -= products[slot] * x[slot];
        }
        __syncwarp();
        score = warp_sum(sum);
        return warp_sum(energy);
    }

    __device__ double drop(int slot) {
        FOR_LANES(i, m) copy_of(slot)[i] = copy_of(k - 1)[i];
        steps++;
        return remove(slot);
    }

    __device__ void refactor() {
        const int size = k;
        for (k = 0; k < size;) {
            double score, reach;
            const double energy = compare(column[k], score);
            extend(sign[k], aim(sign[k], energy, rules.dependent, reach));
        }
    }

    // Lets in columns whose scores pass the penalty. Gives the largest excess left out.
    __device__ double admit(double noise) {
        const int before = steps;
        const double eager = penalty + rules.eagerness * fmax(top - penalty, 0.0);
        const double least = precision ? rules.coarse : rules.dependent;
        double refused = 0;
        for (int j; (j = take_best(steps > before ? eager : penalty)) >= 0;) {
            double score, reach, amount = 0;
            const double energy = compare(j, score), new_sign = copysign(1.0, score);
            double excess = fabs(score) - penalty;
            if (!(excess > rules.tolerance * penalty + noise * sqrt(energy))) {
                const int first = j - j % NEIGHBOURS;  // these are probably explained as well
                if (steps > before) FOR_LANES(i, min(NEIGHBOURS, p - first)) scores[first + i] = 0;
                __syncwarp();
                if (penalty) refused = fmax(refused, excess);
                continue;
            }
            double distance2 = aim(new_sign, energy, rules.dependent, reach);
            double length = excess / distance2;
            int blocked = room(length);
            const bool dependent = distance2 <= least * reach * reach || k == capacity;
            if (excess <= noise * reach || (dependent && blocked < 0)) {
                if (penalty || excess > (noise + precision * y_norm) * reach)
                    refused = fmax(refused, excess);
                continue;
            }
            while (true) {
                move(length);
                amount += length;
                if (blocked < 0) break;
                excess = fmax(excess - length * distance2, 0.0);
                distance2 += drop(blocked);
                length = excess / distance2;
                blocked = room(length);
            }
            FOR_LANES(i, m) copy_of(k)[i] = (real)candidate[i];
            if (threadIdx.x == 0)
                column[k] = j, norm[k] = sqrt(energy), sign[k] = new_sign, x[k] = new_sign * amount;
            extend(new_sign, distance2);
            steps++;
        }
        return refused;
    }

    // Cancels the imbalance in `products`, and moves the penalty to `goal`.
    __device__ void settle(double goal) {
        FOR_LANES(slot, k) products[slot] += (penalty - goal) * sign[slot];
        __syncwarp();
        solve(1);
        penalty = goal;
        for (double rest = 1;;) {
            double length = rest;
            const int blocked = room(length);
            move(length);
            if (blocked < 0) return;
            rest -= length;
            drop(blocked);
        }
    }

    __device__ bool is_balanced(double noise) const {
        bool balanced = true;
        FOR_LANES(slot, k)
        balanced &= fabs(products[slot]) <= rules.tolerance * penalty + noise * norm[slot];
        return __all_sync(ALL_LANES, balanced);
    }

    __device__ double next_penalty(double goal, double lowest, double largest) const {
        return lowest > fmax(rules.shortcut * goal, rules.no_penalty * largest) ? lowest : goal;
    }

    // Gives whether the optimality conditions hold. Bad input leaves a penalty of NaN.
    __device__ bool run(double bound, bool by_residual, int limit) {
        k = steps = 0;
        misfit = y_norm * y_norm;
        const double check = misfit + score_all(), largest = top;
        penalty = isfinite(check) ? (by_residual ? top : bound) : check * 0;
        if (!isfinite(check)) return false;
        if ((by_residual ? y_norm : top) <= bound) return true;
        penalty = next_penalty(by_residual ? 0.0 : bound, rules.descent * top, largest);

        double descent = rules.descent, low = 0, high = 2 * largest;
        for (int rounds = 1, failed = 0;; rounds++, score_all()) {
            if (steps + rounds > limit || failed > rules.most_failed_checks) {
                measure();
                return false;
            }
            const int before = steps;
            const double noise = rules.rounding * (y_norm + term_norms()), refused = admit(noise);
            const bool optimal = steps == before;
            measure();

            const double surplus = sqrt(misfit) - bound;
            const bool arrived =
                !by_residual ? penalty == bound
                             : fabs(surplus) <= rules.residual_tolerance * bound + noise ||
                                   (penalty == 0 && surplus > 0) ||
                                   low >= high * (1 - rules.tolerance);
            if (optimal && arrived) {
                if (is_balanced(noise)) {
                    top = penalty + refused;
                    return true;
                }
                if (++failed % (int)rules.refactor_every == 0) {
                    refactor();
                    continue;
                }
            }

            double goal = by_residual ? penalty : bound;
            if (by_residual && !arrived && (optimal || rounds < rules.free_rounds)) {
                if (optimal && surplus > 0) high = penalty;
                if (optimal && surplus <= 0) low = penalty;
                goal = penalty_for(penalty, misfit - bound * bound);
                if (goal >= high || (0 < low && goal <= low)) goal = (low + high) / 2;
            }
            descent = optimal ? descent * descent : rules.descent;
            settle(next_penalty(goal, fmin(penalty, descent * fmax(top, penalty)), largest));
        }
    }

    // The duality gap at the residual, scaled until no score passes; gives whether it is small.
    __device__ bool certify(double bound, bool by_residual, double& gap) const {
        double size = 0, overlap = 0, peak = top;
        FOR_LANES(slot, k) {
            const double score = products[slot] + penalty * sign[slot];
            size += fabs(x[slot]), overlap += x[slot] * score;
            if (penalty) peak = fmax(peak, fabs(score));
        }
        size = warp_sum(size), overlap = warp_sum(overlap), peak = warp_max(peak);
        const double terms = term_norms(), distance = sqrt(misfit), lost = precision * terms;
        if (by_residual) {
            gap = infinity<double>();
            const double noise = rules.rounding * (y_norm + terms);
            if (distance > bound * (1 + rules.residual_tolerance) + noise) return false;
            const double dual = k ? fmax((overlap + misfit - bound * distance) / peak, 0.0) : 0.0;
            gap = fmax(size - dual, 0.0);
            return gap <= rules.gap_tolerance * size && lost <= 10 * rules.gap_tolerance * y_norm;
        }
        const double shrink = peak > bound ? bound / peak : 1.0;
        gap = ((1 - shrink) * (1 - shrink) * misfit + lost * lost) / 2 +
              fabs(bound * size - shrink * overlap);
        const double objective = misfit / 2 + bound * size + rules.gap_tolerance * y_norm * y_norm;
        return gap <= rules.gap_tolerance * objective;
    }
};

// Blocks are one warp each. Each works in `room` doubles of `scratch`, or of shared memory where
// that is null. `a_stride` is 0 for a shared dictionary. `coef` starts at zero.
extern "C" __global__ void solve_problems(
    const real* a, int64 a_stride, const real* y, const double* bounds, int64 n, int m, int p,
    int by_residual, double least_residual, int limit, const double* rules, double* scratch,
    int64 room, real* coef, bool* converged, double* gaps, double* penalties, int* steps) {
    extern __shared__ double on_chip[];
    double* next = scratch ? scratch + blockIdx.x * room : on_chip;
    const auto take = [&next](int64 count) { return (next += count) - count; };

    Search s;
    s.rules = *(const Rules*)rules;
    s.precision = sizeof(real) == 4 ? 1.0 / (1 << 24) : 0.0;
    s.m = m, s.p = p, s.capacity = min(m, p), s.stride = s.capacity | 1, s.copy_stride = m | 1;
    s.basis = take((int64)s.capacity * s.stride);
    s.norm = take(s.capacity), s.sign = take(s.capacity), s.x = take(s.capacity);
    s.products = take(s.capacity), s.direction = take(s.capacity), s.weights = take(s.capacity);
    s.column = (int*)take(s.capacity);
    s.y = take(m), s.residual = take(m), s.candidate = take(m), s.scores = take(p);
    s.copies = (real*)next;

    for (int64 problem = blockIdx.x; problem < n; problem += gridDim.x) {
        double scale = 0, energy = 0, gap;
        FOR_LANES(i, m) scale = fmax(scale, fabs((double)y[problem * m + i]));
        scale = warp_max(scale);
        if (!(scale > 1e-300)) scale = 1;
        FOR_LANES(i, m) {
            s.y[i] = y[problem * m + i] / scale;
            energy += s.y[i] * s.y[i];
        }
        s.y_norm = sqrt(warp_sum(energy));
        s.a = a + problem * a_stride;
        const double bound =
            fmax(bounds[problem] / scale, by_residual ? least_residual * s.y_norm : 0.0);

        const bool optimal = s.run(bound, by_residual, limit);
        const bool small = s.certify(bound, by_residual, gap);
        const bool usable = s.misfit <= 2 * s.y_norm * s.y_norm;
        if (usable) FOR_LANES(slot, s.k) coef[problem * p + s.column[slot]] = s.x[slot] * scale;
        if (threadIdx.x == 0) {
            converged[problem] = optimal && small && usable;
            gap *= by_residual ? scale : scale * scale;
            gaps[problem] = usable ? gap : infinity<double>();
            penalties[problem] = s.penalty * scale;
            steps[problem] = s.steps;
        }
        __syncwarp();
    }
}
