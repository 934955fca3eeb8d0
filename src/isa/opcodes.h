/* Every opcode, with its class and the meaning of its operands.
 *
 * Operands are named as in struct isa_instruction: d, pu and pv are written; a, b, c, pp, pq and
 * pr are read. A comment lists those an opcode has, then its modifiers in brackets. Unless it says
 * otherwise, d and a are registers, and one of b and c may be an immediate, a constant or a uniform
 * register. An opcode that starts with U is the twin of the one without, on uniform registers and
 * uniform predicates, and so is its guard. */
#ifndef ISA_OPCODES_H
#define ISA_OPCODES_H

/* Where an instruction runs, which decides how its result is waited for. */
enum isa_class {
    /* Fixed latency, covered by stall counts. */
    ISA_CLASS_ALU,
    ISA_CLASS_FMA,
    ISA_CLASS_WIDE,
    ISA_CLASS_HALF,
    ISA_CLASS_CS2R,
    ISA_CLASS_TENSOR,
    ISA_CLASS_UNIFORM,      /* uniform arithmetic */
    ISA_CLASS_UNIFORM_MOVE, /* ULDC and UMOV */
    ISA_CLASS_CONTROL,      /* branches, barriers and waits */
    /* Variable latency, covered by scoreboard barriers. */
    ISA_CLASS_XU,
    ISA_CLASS_FP64,
    ISA_CLASS_GLOBAL, /* global, local and generic memory, and fences */
    ISA_CLASS_SHARED, /* shared memory, and exchanges between lanes */
    ISA_CLASS_COUNT
};

/* clang-format off */
#define ISA_OPCODES(X) \
    /* Integers and bits. */ \
    X(MOV, ALU)        /* d = b */ \
    X(SEL, ALU)        /* d = pp ? a : b */ \
    X(IADD3, ALU)      /* d = a + b + c, with carries out in pu and pv. [extended] also adds \
                          the carries pp and pq, and makes `negate` mean ~x, not ~x + 1 */ \
    X(IMAD, FMA)       /* d = a * b + c. [type S32 or U32; extended adds the carry pp] */ \
    X(IMAD_WIDE, WIDE) /* the same with 64-bit d and c, and the carry out in pu */ \
    X(IMAD_HI, WIDE)   /* the high word of IMAD_WIDE's result; c is still 64 bits */ \
    X(IABS, ALU)       /* d = |b| */ \
    X(IMNMX, ALU)      /* d = pp ? min(a, b) : max(a, b). [type S32 or U32] */ \
    X(ISETP, ALU)      /* pu = (a compare b) combine pp; pv = !(a compare b) combine pp. [compare; \
                          combine; type S32 or U32; extended: pq is the low words' result] */ \
    X(LOP3, ALU)       /* d = table(a, b, c); pu = (d != 0) or pp. [table] */ \
    X(PLOP3, ALU)      /* pu = table(pp, pq, pr); pv = second_table(pp, pq, pr). pr may be \
                          uniform. With a, b and c in their place, it takes their signs */ \
    X(SHF, ALU)        /* d = the low word of the pair c:a shifted by b. [left; high: the high \
                          word; wrap: b is masked, not clamped; type U32, S32, U64 or S64] */ \
    X(LEA, ALU)        /* d = (a << shift) + b, with the carry out in pu. [shift; high: the high \
                          word of c:a << shift; sign_extend: c is a's sign; extended: adds pp] */ \
    X(PRMT, ALU)       /* d = the bytes of c:a that b's nibbles pick. [mode PERMUTE_*] */ \
    X(SGXT, ALU)       /* d = the low b bits of a, extended. [type S32 or U32; wrap] */ \
    X(BMSK, ALU)       /* d = a mask of b bits from bit a. [wrap] */ \
    X(VABSDIFF, ALU)   /* d = |a - b| + c. [type S32 or U32] */ \
    X(VABSDIFF4, ALU)  /* the same by bytes. [type S8 or U8; accumulate: sums them into c] */ \
    X(IDP, FMA)        /* d = dot(a, b) + c. [mode DOT_*; type of a; source_type of b] */ \
    X(POPC, XU)        /* d = the ones in b; `negate` means ~b */ \
    X(FLO, XU)         /* d = the place of b's leading one. [type; shift_amount] */ \
    X(BREV, XU)        /* d = b with its bits reversed */ \
    X(P2R, ALU)        /* d = a, with the predicates under mask b in one byte. [byte] */ \
    X(R2P, ALU)        /* the predicates under mask b = one byte of a (a.select) */ \
    /* Single precision. Sources take `negate` and `absolute`. */ \
    X(FADD, FMA)       /* d = a + b. [rounding; ftz; saturate] */ \
    X(FMUL, FMA)       /* d = a * b. [rounding; ftz; fmz; saturate; scale] */ \
    X(FFMA, FMA)       /* d = a * b + c. [rounding; ftz; fmz; saturate] */ \
    X(FMNMX, ALU)      /* d = pp ? min(a, b) : max(a, b). [ftz; nan; xor_sign] */ \
    X(FSEL, ALU)       /* d = pp ? a : b. [ftz] */ \
    X(FSETP, ALU)      /* as ISETP. [compare; combine; ftz] */ \
    X(FSET, ALU)       /* d = (a compare b) combine pp ? 1.0f : 0. [compare; combine; ftz] */ \
    X(FCHK, XU)        /* pu = whether a / b needs the slow path */ \
    X(MUFU, XU)        /* d = function(b). [mode COS to TANH; type F32 or F16] */ \
    /* Double precision: every register operand is a pair, and an immediate is the high word. */ \
    X(DADD, FP64)      /* d = a + b. [rounding] */ \
    X(DMUL, FP64)      /* d = a * b. [rounding] */ \
    X(DFMA, FP64)      /* d = a * b + c. [rounding] */ \
    X(DSETP, FP64)     /* as FSETP; ISA_COMPARE_MIN and _MAX serve fmin and fmax */ \
    /* Packed halves. Sources also take `select`. [type F16; BF16 in HFMA2 and HMNMX2] */ \
    X(HADD2, HALF)     /* d = a + b. [ftz; saturate; type F32: the low lane, as fp32] */ \
    X(HMUL2, HALF)     /* d = a * b. [ftz; fmz; saturate] */ \
    X(HFMA2, HALF)     /* d = a * b + c. [ftz; fmz; saturate; relu; mma: on the tensor pipe] */ \
    X(HMNMX2, HALF)    /* d = pp ? min(a, b) : max(a, b). [ftz; nan; xor_sign] */ \
    X(HSETP2, HALF)    /* pu, pv = (a compare b) combine pp, low and high. [both_halves; ftz] */ \
    X(HSET2, HALF)     /* d = the same as two masks. [boolean_float: as 1.0 or 0; ftz] */ \
    /* Conversions. [type of d; source_type; rounding] A narrow source takes `select`. */ \
    X(I2F, XU)         /* d = b */ \
    X(I2FP, ALU)       /* d = b, from 32 bits to F32 only */ \
    X(F2I, XU)         /* d = b. [ftz; ntz: NaN is not made zero] */ \
    X(F2F, XU)         /* d = b. [ftz] */ \
    X(F2FP, ALU)       /* d = a in the high half, b in the low. [type F16 or BF16; relu; \
                          finite; merge: c's low half takes the place of a] */ \
    X(FRND, XU)        /* d = b rounded to a whole number. [type; ftz] */ \
    X(I2I, ALU)        /* d = b, saturated from S32. [type] */ \
    X(I2IP, ALU)       /* d = c shifted up, over a and b saturated from S32. [type] */ \
    X(F2IP, ALU)       /* the same from F32. [type U8 or S8; rounding; ntz; relu] */ \
    /* Tensor cores. */ \
    X(HMMA, TENSOR)    /* d = a * b + c. [shape; type of c and d; source_type] */ \
    X(IMMA, TENSOR)    /* the same. [shape; type of a; source_type of b; saturate] */ \
    X(DMMA, FP64)      /* the same, 8 x 8 x 4. [rounding] */ \
    /* Across a warp. */ \
    X(SHFL, SHARED)    /* d = a of the lane that b picks; pu = in range. c holds the clamp and the \
                          segment mask. Both b and c may be immediates. [mode SHUFFLE_*] */ \
    X(VOTE, ALU)       /* d = the ballot of pp; pu = the verdict. [mode ALL, ANY or EQUAL] */ \
    X(MATCH, XU)       /* d = the lanes whose a is equal; pu. [mode ALL, ANY; type U32, U64] */ \
    X(REDUX, XU)       /* uniform d = a reduced. [mode ADD to XOR; type U32 or S32] */ \
    X(MOVM, SHARED)    /* d = the 8 x 8 matrix a of 16-bit elements, transposed */ \
    /* Special and uniform registers. */ \
    X(S2R, XU)         /* d = the special register a */ \
    X(CS2R, CS2R)      /* the same. [type U64 or U32] */ \
    X(S2UR, XU)        /* uniform d = the special register a */ \
    X(R2UR, XU)        /* uniform d = a */ \
    X(VOTEU, UNIFORM)  /* VOTE into a uniform d and pu */ \
    X(ULDC, UNIFORM_MOVE) /* uniform d = the constant a. [type] */ \
    X(UMOV, UNIFORM_MOVE) \
    X(USEL, UNIFORM) \
    X(UIADD3, UNIFORM) \
    X(UIMAD, UNIFORM) \
    X(UIMAD_WIDE, UNIFORM) \
    X(UISETP, UNIFORM) \
    X(ULOP3, UNIFORM) \
    X(UPLOP3, UNIFORM) \
    X(USHF, UNIFORM) \
    X(ULEA, UNIFORM) \
    X(UPRMT, UNIFORM) \
    X(USGXT, UNIFORM) \
    X(UBMSK, UNIFORM) \
    X(UPOPC, UNIFORM) \
    X(UFLO, UNIFORM) \
    X(UBREV, UNIFORM) \
    X(UP2UR, UNIFORM) \
    X(UR2UP, UNIFORM) \
    /* Memory. a is the address, and `type` is U8, S8, U16, S16, U32, U64 or B128. Global and \
       generic accesses name a `descriptor`, and take [eviction; order; scope]. */ \
    X(LDC, XU)         /* d = the constant a, whose `index` register adds to its offset */ \
    X(LDG, GLOBAL)     /* d = [a]. [prefetch] */ \
    X(STG, GLOBAL)     /* [a] = b */ \
    X(LD, GLOBAL)      /* generic d = [a] */ \
    X(ST, GLOBAL)      /* generic [a] = b */ \
    X(LDL, GLOBAL)     /* local d = [a] */ \
    X(STL, GLOBAL)     /* local [a] = b */ \
    X(LDS, SHARED)     /* shared d = [a] */ \
    X(STS, SHARED)     /* shared [a] = b */ \
    X(LDSM, SHARED)    /* d = 8 x 8 matrices from [a]. [matrices 1, 2 or 4; transpose] */ \
    X(LDGSTS, GLOBAL)  /* shared [a] = global [b], or zeros unless pp. [bypass; prefetch; \
                          zero_fill: the address's low bits count trailing bytes to clear] */ \
    X(LDGDEPBAR, GLOBAL) /* commits a group of copies, counted on the write barrier */ \
    X(ARRIVES, GLOBAL) /* arrives at the mbarrier at shared [a] when the copies so far are done */ \
    X(RED, GLOBAL)     /* [a] = [a] mode b. [mode ADD to XOR; type, with signs and floats] */ \
    X(ATOMG, GLOBAL)   /* the same, and d = the old value. COMPARE_SWAP stores c over b */ \
    X(ATOM, GLOBAL)    /* the same, generic; pu = whether the address space could do it */ \
    X(ATOMS, SHARED)   /* the same, shared. COMPARE_STORE gives d = 1 if it stored, else 0 */ \
    X(QSPC, GLOBAL)    /* pu = whether generic [a] lies in a space. [mode SPACE_*] */ \
    X(MEMBAR, GLOBAL)  /* a fence. [mode FENCE_*; scope] */ \
    X(ERRBAR, CONTROL) \
    X(CCTL, GLOBAL)    /* cache control, on [a] unless on everything. [mode CACHE_*] */ \
    /* Control. A branch is taken by the lanes where both the guard and pp hold. */ \
    X(NOP, CONTROL) \
    X(BRA, CONTROL)    /* to the target a. [mode BRANCH_*; b: a uniform mask of lanes to test] */ \
    X(BRX, CONTROL)    /* to the target b plus the 64-bit a */ \
    X(BRXU, CONTROL)   /* the same with a uniform a */ \
    X(CALL, CONTROL)   /* to the target b, plus the 64-bit a if there is one. [absolute] */ \
    X(RET, CONTROL)    /* to the target b plus the 64-bit a. [absolute] */ \
    X(LEPC, CS2R)      /* the 64-bit d = this instruction's address */ \
    X(EXIT, CONTROL) \
    X(BPT, CONTROL)    /* traps, with the immediate a */ \
    X(BSSY, CONTROL)   /* convergence barrier d = the active lanes, which rejoin at target a */ \
    X(BSYNC, CONTROL)  /* waits at the convergence barrier a */ \
    X(BREAK, CONTROL)  /* takes the lanes where pp holds out of the convergence barrier a */ \
    X(BMOV, XU)        /* d = a, where one of them is a convergence barrier. [clear] */ \
    X(WARPSYNC, CONTROL) /* waits for the lanes in the mask b. [exclusive] */ \
    X(YIELD, CONTROL) \
    X(NANOSLEEP, CONTROL) /* for b nanoseconds */ \
    X(BAR, CONTROL)    /* block barrier a, of b threads (0 or none: all); both may be immediates. \
                          [mode BARRIER_*, the reductions over pp; defer_blocking] */ \
    X(B2R, XU)         /* d = the count and pu = the verdict of the last barrier reduction */ \
    X(DEPBAR, CONTROL) /* waits until scoreboard barrier a (an immediate) counts at most b, \
                          and those in the immediate mask c count zero */
/* clang-format on */

#define ISA_OPCODE_ENUMERATOR(name, class) ISA_##name,
enum isa_opcode {
    ISA_OPCODES(ISA_OPCODE_ENUMERATOR) ISA_OPCODE_COUNT
};
#undef ISA_OPCODE_ENUMERATOR

#endif
