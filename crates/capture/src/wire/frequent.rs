//! Decoding the bodies of calls, kernels and markers without serde, since nearly every record is one of them.
//!
//! Each function reads the fields of a type in [`super::records`], in their order. It returns `None` for anything
//! that it does not expect, and the caller then lets serde decide.

use model::{Call, GraphNode, Kernel, Layer, Marker, MarkerAction, Placement, StackId};

use super::cursor::ReadCursor;

/// The positions of these kinds in [`super::records::Body`].
pub const MARKER_TAG: u8 = 0;
pub const CALL_TAG: u8 = 1;
pub const KERNEL_TAG: u8 = 2;

/// Decodes a call. It also reads the [`super::records::Extras`] of a call that has a stack and no attributes.
#[inline(always)]
pub fn call(fields: &[u8]) -> Option<(Call, Option<StackId>)> {
    let mut cursor = ReadCursor { rest: fields };
    let call = Call {
        layer: *Layer::ALL.get(usize::from(cursor.byte()?))?,
        function: cursor.unsigned_32()?,
        status: cursor.unsigned_32()?,
    };
    match cursor.byte() {
        None => Some((call, None)),
        Some(1) => {
            let stack = StackId::new(cursor.unsigned_32()?)?;
            (cursor.rest == [0]).then_some((call, Some(stack)))
        }
        Some(_) => None,
    }
}

#[inline(always)]
pub fn kernel(fields: &[u8]) -> Option<Kernel> {
    let mut cursor = ReadCursor { rest: fields };
    let kernel = Kernel {
        placement: placement(&mut cursor)?,
        symbol: cursor.unsigned_32()?,
        grid: [cursor.unsigned()?, cursor.unsigned()?, cursor.unsigned()?],
        workgroup: [cursor.unsigned_32()?, cursor.unsigned_32()?, cursor.unsigned_32()?],
        dynamic_shared_bytes: cursor.unsigned_32()?,
    };
    cursor.rest.is_empty().then_some(kernel)
}

#[inline(always)]
fn placement(cursor: &mut ReadCursor) -> Option<Placement> {
    Some(Placement {
        device: cursor.unsigned_32()?,
        context: cursor.unsigned_32()?,
        stream: cursor.unsigned_32()?,
        queue: cursor.unsigned_32()?,
        graph: match cursor.byte()? {
            0 => None,
            1 => Some(GraphNode {
                graph: cursor.unsigned_32()?,
                node: cursor.unsigned()?,
                order: cursor.unsigned()?,
            }),
            _ => return None,
        },
    })
}

/// Decodes a marker, unless it has a payload.
#[inline(always)]
pub fn marker(fields: &[u8]) -> Option<Marker<&str>> {
    use MarkerAction::*;
    let mut cursor = ReadCursor { rest: fields };
    let marker = Marker {
        action: *[Mark, Push, Pop, Start, End].get(usize::from(cursor.byte()?))?,
        domain: cursor.text()?,
        text: cursor.text()?,
        category: cursor.unsigned_32()?,
        payload: None,
    };
    (cursor.rest == [0]).then_some(marker)
}

#[cfg(test)]
mod tests {
    use model::Body;

    use super::super::records;
    use super::*;

    /// The fields of a body as serde writes them.
    fn fields_of(body: Body, expected_tag: u8) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(&records::Body::from_model(&body)).unwrap();
        assert_eq!(bytes.remove(0), expected_tag);
        bytes
    }

    #[test]
    fn a_call_is_read_as_serde_wrote_it() {
        for layer in Layer::ALL {
            let written = Call { layer, function: 300, status: u32::MAX };
            let mut fields = fields_of(Body::Call(written), CALL_TAG);
            assert_eq!(call(&fields), Some((written, None)));

            let extras = records::Extras { stack: StackId::new(300), attributes: Vec::new() };
            fields.extend(postcard::to_stdvec(&extras).unwrap());
            assert_eq!(call(&fields), Some((written, extras.stack)));
        }
    }

    #[test]
    fn a_kernel_is_read_as_serde_wrote_it() {
        for graph in [None, Some(GraphNode { graph: 5, node: 6 << 40, order: 7 })] {
            let written = Kernel {
                placement: Placement { device: 1, context: 2, stream: 3, queue: 4, graph },
                symbol: 8,
                grid: [9 << 33, 10, 11],
                workgroup: [1024, 13, 14],
                dynamic_shared_bytes: 15,
            };
            let fields = fields_of(Body::Kernel(written), KERNEL_TAG);
            assert_eq!(kernel(&fields), Some(written));
            assert_eq!(kernel(&fields[..fields.len() - 1]), None);
        }
    }

    #[test]
    fn a_marker_is_read_as_serde_wrote_it_unless_it_has_a_payload() {
        use MarkerAction::*;
        for action in [Mark, Push, Pop, Start, End] {
            let fields = |payload| {
                let marker = Marker {
                    action,
                    domain: "io".into(),
                    text: "é".into(),
                    category: 200,
                    payload,
                };
                fields_of(Body::Marker(marker), MARKER_TAG)
            };
            let expected =
                Marker { action, domain: "io", text: "é", category: 200, payload: None };
            assert_eq!(marker(&fields(None)), Some(expected));
            assert_eq!(marker(&fields(Some(model::Payload::Unsigned(0)))), None);
        }
    }
}
