/* Makes nvcc use as much of the instruction set as it will. These kernels are read, never run. */
#include <cstdio>

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

#define KERNEL(name) extern "C" __global__ void name(u32 *io, u32 uniform, u64 wide_uniform)

/* Each line of PTX gets fresh inputs and a place for its results. %0 to %3 are 32 bits wide, %4 to
 * %6 are 64, %7 and %8 are 16, %9 is a global address, %10 a shared one, and p and q predicates. */
#define PTX(text)                                                                                  \
    {                                                                                              \
        uint4 r = *(uint4 *)at;                                                                    \
        u64 x = ((u64 *)at)[2], y = ((u64 *)at)[3], z = ((u64 *)at)[4];                            \
        u16 h = at[10], k = at[11];                                                                \
        asm volatile("{ .reg .pred p, q; setp.lt.u32 p, %2, %3; setp.eq.u32 q, %1, 5;" text "; }"  \
                     : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w), "+l"(x), "+l"(y), "+l"(z),      \
                       "+h"(h), "+h"(k)                                                            \
                     : "l"(at + 64), "r"(threadIdx.x * 16)                                         \
                     : "memory");                                                                  \
        *(uint4 *)at = r;                                                                          \
        ((u64 *)at)[2] = x;                                                                        \
        at[10] = h;                                                                                \
    }
#define START u32 *at = io + threadIdx.x * 128;
#define KEEP_P ";selp.u32 %0, 3, 4, p"

KERNEL(integers){
    START PTX("div.u32 %0, %1, %2; rem.s32 %1, %2, %3") PTX(
        "div.s64 %4, %5, %6; rem.u64 %4, %4, %6") PTX("mul.hi.s32 %0, %1, %2; mad.hi.u32 %1, %1, "
                                                      "%2, %3; mul.hi.u64 %4, %5, %6")
        PTX("add.cc.u32 %0, %1, %2; madc.lo.cc.u32 %1, %1, %2, %3; madc.hi.u32 %2, %2, %2, %3") PTX(
            "sub.s64 %4, %5, %6; abs.s32 %0, %1; min.s32 %1, %2, %3; max.u32 %2, %2, 77")
            PTX("popc.b32 %0, %0; clz.b32 %1, %1; brev.b32 %2, %2; bfind.shiftamt.s32 %3, %3") PTX(
                "bfe.s32 %0, %1, %2, %3; bfi.b32 %1, %1, %2, %3, 5; bmsk.wrap.b32 %2, %2, %3")
                PTX("szext.wrap.u32 %0, %1, %2; sad.s32 %1, %1, %2, %3; sad.u32 %2, %1, %2, %3")
                    PTX("vabsdiff4.u32.u32.u32.add %0, %1, %2, %3; vabsdiff4.u32.u32.u32 %1, %1, "
                        "%2, %3") PTX("dp4a.s32.u32 %0, %1, %2, %3; dp2a.hi.u32.s32 %1, %1, %2, %3")
                        PTX("prmt.b32.f4e %0, %1, %2, %3; prmt.b32.rc16 %1, %1, %2, %3; prmt.b32 "
                            "%2, %1, %2, %3") PTX("shf.l.wrap.b32 %0, %1, %2, %3; shr.s64 %4, %5, "
                                                  "%1; shl.b64 %4, %4, %2")
                            PTX("setp.lt.xor.s64 p, %5, %6, q" KEEP_P) PTX(
                                "add.sat.s32 %0, %1, %2; sub.sat.s32 %1, %1, %3; "
                                "mad.hi.sat.s32 %2, %1, %2, %3")
                                PTX("mul24.hi.s32 %0, %1, %2; fns.b32 %1, %1, %2, %3; "
                                    "vadd2.s32.s32.s32.sat %2, %1, %2, %3")
                                    PTX("vmin4.u32.u32.u32 %0, %1, %2, %3; vshl.u32.u32.u32.clamp "
                                        "%1, %1, %2; slct.u32.s32 %2, %1, %2, %3")
                                        PTX("cvt.sat.u8.s32 %0, %1; cvt.sat.s16.s32 %7, %2; "
                                            "cvt.pack.sat.s8.s32.b32 %1, %1, %2, %3")
                                            PTX("cvt.pack.sat.u16.s32 %0, %1, %2; "
                                                "cvt.pack.sat.u4.s32.b32 %1, %1, %2, %3")}

KERNEL(floats){
    START PTX(
        "div.rn.f32 %0, %1, %2; sqrt.rn.f32 %1, %1; rcp.rn.f32 %2, %2; div.full.f32 %3, %3, %0")
        PTX("add.rz.sat.f32 %0, %1, %2; mul.rp.ftz.f32 %1, %1, %2; fma.rm.f32 %2, %1, %2, %3")
            PTX("min.NaN.f32 %0, %1, %2; max.ftz.f32 %1, %1, %2; set.ltu.f32.f32 %2, %2, %3")
                PTX("min.xorsign.abs.f32 %0, %1, %2; copysign.f32 %1, %2, %3")
                    PTX("sin.approx.f32 %0, %0; cos.approx.f32 %1, %1; ex2.approx.f32 %2, %2") PTX(
                        "lg2.approx.f32 %0, %0; tanh.approx.f32 %1, %1; rsqrt.approx.f32 %2, %2")
                        PTX("div.rn.f64 %4, %5, %6; sqrt.rn.f64 %4, %4; min.f64 %4, %4, %6; "
                            "max.f64 %4, %4, %5") PTX("add.rz.f64 %4, %5, %6; fma.rp.f64 %4, %4, "
                                                      "%5, %6; setp.gtu.f64 p, %4, %5" KEEP_P)}

KERNEL(halves){
    START PTX("add.f16x2 %0, %1, %2; mul.sat.f16x2 %1, %1, %2; fma.rn.ftz.f16x2 %2, %1, %2, %3")
        PTX("fma.rn.relu.f16x2 %0, %1, %2, %3; fma.rn.relu.bf16x2 %1, %1, %2, %3") PTX(
            "fma.rn.bf16 %7, %7, %8, %8; neg.bf16x2 %0, %1; abs.f16x2 %1, %2; add.f16 %7, %7, %8")
            PTX("min.f16x2 %0, %1, %2; max.NaN.bf16x2 %1, %1, %2; min.xorsign.abs.f16x2 %2, %2, %3")
                PTX("setp.lt.f16x2 p|q, %1, %2; selp.u32 %1, 1, 2, q" KEEP_P)
                    PTX("setp.geu.f16 p, %7, %8" KEEP_P)
                        PTX("set.lt.f16x2.f16x2 %0, %1, %2; set.ne.u32.f16x2 %1, %1, %2")
                            PTX("ex2.approx.f16x2 %0, %1; tanh.approx.f16 %7, %8")}

KERNEL(conversions){
    START PTX("cvt.rn.f32.s32 %0, %0; cvt.rz.f32.u32 %1, %1; cvt.rp.f32.u32 %2, %2")
        PTX("cvt.rn.f32.s64 %0, %5; cvt.rn.f64.u64 %4, %6; cvt.rn.f32.s16 %1, %7") PTX(
            "cvt.rn.f64.s32 %4, %1; cvt.rn.f16.s32 %7, %2; shr.u32 %0, %0, 8; cvt.rn.f32.s8 %0, %0")
            PTX("cvt.rzi.s32.f32 %0, %0; cvt.rni.ftz.u32.f32 %1, %1; cvt.rmi.s64.f32 %4, %2") PTX(
                "cvt.rpi.u64.f64 %4, %5; cvt.rzi.s32.f64 %0, %6; cvt.rni.s16.f16 %7, %8")
                PTX("cvt.rni.u8.f32 %0, %1; cvt.rzi.s32.f16 %1, %7; cvt.rn.f16.f64 %7, %5") PTX(
                    "cvt.f64.f32 %4, %1; cvt.rz.f32.f64 %0, %5; cvt.rm.f16.f32 %7, %2; cvt.f32.f16 "
                    "%1, %8") PTX("cvt.rn.bf16x2.f32 %0, %1, %2; cvt.rz.relu.f16x2.f32 %1, %1, %2; "
                                  "cvt.rn.bf16.f32 %7, %3")
                    PTX("cvt.rna.tf32.f32 %0, %1; cvt.rn.f16.f32 %7, %3; "
                        "cvt.rn.satfinite.f16x2.f32 %1, %1, %2")
                        PTX("cvt.rni.f32.f32 %0, %0; cvt.rmi.f64.f64 %4, %5; cvt.rzi.f16.f16 %7, "
                            "%8")}

#define FOUR "{%0, %1, %2, %3}"
#define MMA(shape, types, d, a, b)                                                                 \
    PTX("mma.sync.aligned." shape ".row.col." types " " d "," a "," b "," d)

KERNEL(matrices){
    START MMA("m16n8k16", "f32.bf16.bf16.f32", FOUR, FOUR,
              "{%0, %1}") MMA("m16n8k16", "f32.f16.f16.f32", FOUR, FOUR, "{%0, %1}")
        MMA("m16n8k16", "f16.f16.f16.f16", "{%2, %3}", FOUR,
            "{%0, %1}") MMA("m16n8k8", "f32.bf16.bf16.f32", FOUR, "{%0, %1}",
                            "{%2}") MMA("m16n8k8", "f32.f16.f16.f32", FOUR, "{%0, %1}", "{%2}")
            MMA("m16n8k8", "f32.tf32.tf32.f32", FOUR, FOUR,
                "{%0, %1}") MMA("m16n8k4", "f32.tf32.tf32.f32", FOUR, "{%0, %1}",
                                "{%2}") MMA("m16n8k32", "s32.s8.u8.s32", FOUR, FOUR, "{%0, %1}")
                MMA("m16n8k16", "satfinite.s32.u8.s8.s32", FOUR, "{%0, %1}",
                    "{%2}") MMA("m8n8k16", "s32.s8.s8.s32", "{%0, %1}", "{%3}", "{%2}")
                    MMA("m16n8k64", "s32.s4.u4.s32", FOUR, FOUR,
                        "{%0, %1}") MMA("m8n8k4", "f64.f64.f64.f64", "{%4, %5}", "{%6}", "{%6}")
                        PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 " FOUR ", [%10 + 32]")
                            PTX("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%10]")
                                PTX("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%10]")
                                    PTX("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1")}

KERNEL(warps){
    START PTX("shfl.sync.up.b32 %0|p, %1, %2, %3, -1; @p shfl.sync.idx.b32 %1, %1, 3, %3, %2") PTX(
        "shfl.sync.down.b32 %0, %1, %2, 31, -1; shfl.sync.bfly.b32 %1, %1, 8, 31, -1")
        PTX("vote.sync.ballot.b32 %1, p, -1; vote.sync.all.pred p, !q, -1" KEEP_P) PTX(
            "vote.sync.uni.pred p, q, -1; activemask.b32 %1" KEEP_P)
            PTX("match.any.sync.b32 %1, %1, -1; match.all.sync.b64 %2|p, %5, -1" KEEP_P) PTX(
                "redux.sync.add.s32 %0, %0, -1; redux.sync.min.u32 %1, %1, -1")
                PTX("redux.sync.xor.b32 %0, %0, -1; bar.warp.sync %1") PTX(
                    "bar.sync 1; bar.sync 2, 64; bar.arrive 3, 64; bar.sync %1, %2; bar.sync "
                    "%1; bar.sync 4, %2") PTX("bar.red.popc.u32 %1, 0, p; bar.red.and.pred p, "
                                              "0, q; bar.red.or.pred p, 1, !p" KEEP_P)
                    PTX("mov.u32 %0, %%lanemask_lt; mov.u32 %1, %%smid; mov.u32 %2, %%clock; "
                        "mov.u64 %4, %%clock64")
                        PTX("mov.u32 %0, %%warpid; mov.u64 %4, %%globaltimer; nanosleep.u32 "
                            "%1; nanosleep.u32 100")
                            PTX("mov.u32 %0, %%dynamic_smem_size; mov.u32 %1, %%nsmid; @q trap")}

KERNEL(memory){
    START PTX("ld.global.nc.L2::128B.v4.u32 " FOUR ", [%9]; ld.global.cs.s8 %7, [%9 + -3]") PTX(
        "ld.global.cg.u32 %0, [%9]; ld.global.lu.u32 %1, [%9 + 4]; ld.global.cv.s16 %2, [%9]")
        PTX("ld.global.L1::no_allocate.L2::256B.u32 %0, [%9]; ld.global.L1::evict_last.u32 %1, "
            "[%9]") PTX("ld.acquire.gpu.u32 %0, [%5]; st.release.cta.u32 [%6], %1; ld.volatile.u64 "
                        "%4, [%5 + 8]") PTX("st.global.cs.u8 [%9], %7; st.global.wt.u16 [%9 + 2], "
                                            "%7; st.v4.u32 [%5], " FOUR)
            PTX("ld.shared.s16 %0, [%10]; st.shared.u8 [%10 + 1], %7; ld.shared.u64 %4, [%10 + 64]")
                PTX("cp.async.ca.shared.global [%10], [%9], 4; cp.async.cg.shared.global [%10 + "
                    "16], "
                    "[%9], 16, %1") PTX("cp.async.cg.shared.global.L2::128B [%10], [%9 + 32], 16, "
                                        "p; cp.async.commit_group")
                    PTX("cp.async.ca.shared.global [%10], [%9], 8; cp.async.wait_group 2; "
                        "cp.async.wait_all")
                        PTX("createpolicy.fractional.L2::evict_last.b64 %4, 0.5; "
                            "ld.global.L2::cache_hint.u32 %0, [%9], %4")
                            PTX("st.global.L2::cache_hint.u32 [%9], %0, %5; "
                                "ld.mmio.relaxed.sys.u32 %1, [%9]") PTX(
                                "cp.async.cg.shared.global.L2::cache_hint [%10], [%9], 16, %5; "
                                "discard.global.L2 [%9], 128")
                                PTX("membar.cta; membar.gl; membar.sys; fence.acq_rel.gpu")
                                    PTX("prefetch.global.L2 [%9]; prefetch.global.L1 [%9 + 128]; "
                                        "prefetch.L2 [%5]")
                                        PTX("isspacep.shared p, %5; isspacep.local q, "
                                            "%6; selp.u32 %1, 1, 2, q" KEEP_P)
                                            PTX("isspacep.global p, %5" KEEP_P)}

#define ATOMICS(space, address)                                                                    \
    PTX("atom" space ".add.u32 %0, " address ", %0; atom" space ".min.s32 %1, " address ", %1")    \
    PTX("atom" space ".add.f32 %0, " address ", %0; atom" space ".inc.u32 %1, " address ", %1")    \
    PTX("atom" space ".cas.b32 %0, " address ", %0, %1; atom" space ".exch.b64 %4, " address       \
        ", %5")                                                                                    \
    PTX("atom" space ".cas.b64 %4, " address ", %4, %6; atom" space ".add.f64 %4, " address        \
        ", %4")                                                                                    \
    PTX("atom" space ".add.noftz.f16x2 %0, " address ", %0; atom" space ".max.s64 %4, " address    \
        ", %4")                                                                                    \
    PTX("red" space ".add.f32 " address ", %0; red" space ".add.u64 " address ", %5")              \
    PTX("red.cta" space ".or.b32 " address ", %0; red" space ".add.u32 " address ", 1")

KERNEL(atomics){START ATOMICS(".global", "[%9 + 16]") ATOMICS(".shared", "[%10 + 16]")
                    ATOMICS("", "[%5 + 16]")}

KERNEL(async_barriers){
    START PTX("mbarrier.init.shared.b64 [%10], %1; mbarrier.arrive.shared.b64 %4, [%10]")
        PTX("cp.async.mbarrier.arrive.shared.b64 [%10]; cp.async.mbarrier.arrive.noinc.shared.b64 "
            "[%10]") PTX("mbarrier.arrive_drop.shared.b64 %4, [%10]; "
                         "mbarrier.arrive.noComplete.shared.b64 %5, [%10], %1")
            PTX("mbarrier.test_wait.shared.b64 p, [%10], %5" KEEP_P)}

__constant__ u32 coefficients[64];
__device__ u32 counter = 7;
__device__ u32 zeros[100];
__device__ u32 *pointer_to_counter = &counter;

KERNEL(uniforms)
{
    __shared__ u32 tile[1024];
    u64 wide = wide_uniform;
    u32 sum = 0;
    for (u32 i = blockIdx.x; i < uniform; i += gridDim.x) {
        wide = wide * 6364136223846793005ULL + (wide >> (i & 31)) + ((u64)i << 7);
        u32 mixed = __popc(i) + __clz(i) + __brev(i) + __byte_perm(i, uniform, 0x3120) + (short)i;
        sum += tile[mixed & 1023] + coefficients[i & 63] + coefficients[sum & 63];
        sum += io[wide + threadIdx.x] * (i > 7 && wide < 99 ? mixed : uniform);
        tile[threadIdx.x + i] = sum;
        __syncthreads();
    }
    io[threadIdx.x] = sum + *pointer_to_counter + zeros[sum];
}

__device__ __noinline__ u32 recurse(u32 *io, u32 n)
{
    return n < 2 ? io[n] : recurse(io, n - 1) * recurse(io + 1, n - 2);
}

__device__ __noinline__ u32 square(u32 *io, u32 n)
{
    return io[n] * n;
}

extern "C" __global__ void __launch_bounds__(128) control(u32 *io, u32 uniform)
{
    u32 local[40];
    for (u32 i = 0; i < 40; i++)
        local[io[i] % 40] = io[i + threadIdx.x];
    u32 x = io[threadIdx.x];
    while (x > 3) {
        if (io[x] == 9)
            break;
        x = local[x % 40] + ((char *)local)[x & 63];
        if (x == 77)
            return;
    }
    asm volatile("{ targets: .branchtargets L0, L1, L2; brx.idx %0, targets;"
                 "L0: add.u32 %0, %0, 5; L1: mul.lo.u32 %0, %0, %0; L2: }"
                 : "+r"(x));
    asm volatile("{ targets: .branchtargets L0, L1, L2; brx.idx.uni %1, targets;"
                 "L0: add.u32 %0, %0, 5; L1: mul.lo.u32 %0, %0, %0; L2: }"
                 : "+r"(x)
                 : "r"(uniform));
    io[threadIdx.x] = (x & 1 ? recurse : square)(io, x) + recurse(io, uniform);
    if (x == 12345)
        printf("%u\n", x);
}
