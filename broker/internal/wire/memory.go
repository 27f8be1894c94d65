package wire

import "reflect"

// Reserve waits until the budget has n bytes for what the handler holds until its
// answer is sent. They are in all, not more than before. After an error the
// handler should answer with what it has, or return the error.
func (r *Request) Reserve(n int) error {
	if r.conn == nil {
		return nil
	}
	err := r.claim.grow(r.conn.handling, r.memory.frame+r.memory.decoded+n)
	if err == nil {
		r.memory.reserved = max(r.memory.reserved, n)
	}
	return err
}

// TryReserve is Reserve that does not wait.
func (r *Request) TryReserve(n int) bool {
	ok := r.claim.try(r.memory.frame + r.memory.decoded + n)
	if ok {
		r.memory.reserved = max(r.memory.reserved, n)
	}
	return ok
}

// OnCrowded has hurry called, on another goroutine, if the handler is still at work
// after a while and others wait for memory. It should end the handler's waits.
func (r *Request) OnCrowded(hurry func()) { r.conn.pace.onCrowded(hurry) }

// Forget empties the request's body and gives back its memory. It is for a handler
// whose wait cannot be hurried.
func (r *Request) Forget() {
	reflect.ValueOf(r.body).Elem().SetZero()
	r.memory.decoded, r.memory.reserved = 0, 0
	r.dropFrame()
}

func (r *Request) dropFrame() {
	r.frame.free()
	r.frame, r.body, r.memory.frame = nil, nil, 0
	r.claim.set(r.memory.decoded + r.memory.reserved)
}

// encodedBytes returns a little more than a response takes in any version.
func encodedBytes(v reflect.Value) int {
	const lengthBytes = 4
	switch v.Kind() {
	case reflect.String:
		return lengthBytes + v.Len()
	case reflect.Pointer:
		if v.IsNil() {
			return 2
		}
		return encodedBytes(v.Elem())
	case reflect.Slice:
		if v.Len() > 0 && v.Index(0).Kind() <= reflect.Array { // numbers and ids
			return lengthBytes + v.Len()*encodedBytes(v.Index(0))
		}
		n := lengthBytes
		for i := range v.Len() {
			n += encodedBytes(v.Index(i))
		}
		return n
	case reflect.Struct:
		n := 0
		for i := range v.NumField() {
			n += encodedBytes(v.Field(i))
		}
		return n
	case reflect.Map: // of unknown tags, which the broker never sends
		return 1
	default:
		return int(v.Type().Size())
	}
}

func lenOf(records []Records) (n int) {
	for _, r := range records {
		if r != nil {
			n += r.Len()
		}
	}
	return n
}
