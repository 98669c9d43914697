;; Retries every failure after 40 to 200 ms, and makes `amount` null where that does not cast. The tests
;; that start thousands of jobs use it, as each would take longer to compile `builtin:rules` than to run.
(module
  (memory (export "memory") 3)
  (data (i32.const 0) "\01")
  (data (i32.const 16) "\02" "\02\10\00\00\00" "\28\00\00\00\00\00\00\00" "\c8\00\00\00\00\00\00\00")
  (data (i32.const 38) "\08\06\00\00\00" "amount")

  (func (export "remand_abi_v1"))
  (func (export "remand_buffer") (param i32) (result i32) (i32.const 0x10000))
  (func (export "remand_configure") (param i32) (result i64) (i64.const 1))

  (func (export "remand_decide") (param i32) (result i64)
    (select (i64.const 0x10_00000021) (i64.const 0x10_00000016)
      ;; Whether the code starts with a "c", as in `cast.invalid`.
      (i32.eq (i32.load8_u offset=0x10000 (i32.load offset=88 (i32.const 0x10000))) (i32.const 0x63)))))
