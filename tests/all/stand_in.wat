;; Decides as `builtin:standard` does with no settings, and compiles in a hundredth of the time.
(module
  (memory (export "memory") 1)
  (data (i32.const 0x00) "\01")
  (data (i32.const 0x10) "\03" "the tests' stand-in takes no settings; name a policy")
  (data (i32.const 0x50) "\03")
  (data (i32.const 0x60) "\02" "\02\10\00\00\00" "\64\00\00\00\00\00\00\00" "\ff\ff\ff\ff\ff\ff\ff\ff")
  (data (i32.const 0x80) "\04")

  (func (export "remand_abi_v1"))

  ;; The input lies on the pages after the first.
  (func (export "remand_buffer") (param $len i32) (result i32)
    (local $missing i32)
    (local.set $missing
      (i32.sub (i32.add (i32.shr_u (local.get $len) (i32.const 16)) (i32.const 2)) (memory.size)))
    (if (i32.gt_s (local.get $missing) (i32.const 0)) (then (drop (memory.grow (local.get $missing)))))
    (i32.const 0x10000))

  ;; Only `{}` is two bytes long.
  (func (export "remand_configure") (param $len i32) (result i64)
    (select (i64.const 0x00_00000001) (i64.const 0x10_00000035) (i32.eq (local.get $len) (i32.const 2))))

  (func (export "remand_decide") (param i32) (result i64)
    (local $class i32)
    (local.set $class (i32.load8_u offset=4 (i32.const 0x10000)))
    (if (i32.eq (local.get $class) (i32.const 1)) (then (return (i64.const 0x50_00000001))))
    (if (i32.eq (local.get $class) (i32.const 2)) (then (return (i64.const 0x60_00000016))))
    (i64.const 0x80_00000001)))
