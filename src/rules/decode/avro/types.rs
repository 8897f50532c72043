//! Splits a schema into what its values mean, and their layout, which is all that `apache-avro` is shown.
//!
//! Registries serve schemas that the crate refuses: names with hyphens, defaults that don't fit, a type that two
//! references both define. It would also refuse a record over a malformed `uuid` that no rule reads. None of that is
//! in a layout, whose names are made up and which has no defaults and no logical types.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::rules::decode::MAX_TYPE_NAME;
use crate::rules::time::TimeUnit;

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

#[derive(Debug, PartialEq)]
pub enum Type {
    Primitive(&'static str, Logical),
    Fixed(u64, Logical),
    Enum(Vec<String>),
    Record(Vec<Field>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    /// An index into [`Types::named`].
    Named(usize),
}

#[derive(Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    pub default: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    None,
    Uuid,
    Time(TimeUnit),
    Decimal {
        scale: i64,
    },
    /// Bytes with a structure of their own, which give no key text.
    Opaque,
}

impl Logical {
    /// As Avro's specification asks, one that is unknown or malformed is ignored.
    fn of(schema: &Map<String, Value>) -> Self {
        match schema.get("logicalType").and_then(Value::as_str) {
            Some("uuid") => Self::Uuid,
            Some("date") => Self::Time(TimeUnit::Days),
            Some("timestamp-millis" | "local-timestamp-millis") => Self::Time(TimeUnit::Millis),
            Some("timestamp-micros" | "local-timestamp-micros") => Self::Time(TimeUnit::Micros),
            Some("timestamp-nanos" | "local-timestamp-nanos") => Self::Time(TimeUnit::Nanos),
            Some("duration" | "big-decimal") => Self::Opaque,
            Some("decimal") => {
                let scale = schema.get("scale").map_or(Some(0), Value::as_i64);
                match (schema.get("precision").and_then(Value::as_i64), scale) {
                    (Some(precision @ 1..), Some(scale @ 0..)) if scale <= precision => Self::Decimal { scale },
                    _ => Self::None,
                }
            }
            // Debezium's times have no logical type, only the name that Kafka Connect knows them by.
            _ => schema
                .get("connect.name")
                .and_then(|name| TimeUnit::of_connect_name(name.as_str()?))
                .map_or(Self::None, Self::Time),
        }
    }
}

#[derive(Default)]
pub struct Types {
    named: Vec<Type>,
    by_full_name: HashMap<String, usize>,
}

impl Types {
    pub fn resolve<'a>(&'a self, kind: &'a Type) -> &'a Type {
        match kind {
            Type::Named(index) => &self.named[*index],
            _ => kind,
        }
    }

    /// Returns the schema's type and its layout. Both may name types that earlier schemas defined.
    pub fn add(&mut self, schema: &Value, namespace: &str) -> Result<(Type, Value), String> {
        let fields = match schema {
            Value::String(name) => return self.by_name(name, namespace, Logical::None),
            Value::Array(variants) => {
                let added = variants.iter().map(|variant| self.add(variant, namespace));
                let (variants, layouts) = added.collect::<Result<_, _>>()?;
                return Ok((Type::Union(variants), Value::Array(layouts)));
            }
            Value::Object(fields) => fields,
            _ => return Err("a type must be a name, a list or an object".into()),
        };
        let kind = required(fields, "type", "a type", Some)?;
        match kind.as_str() {
            Some("record" | "error" | "enum" | "fixed") => self.define(fields, namespace),
            Some("array") => {
                let (items, layout) = self.add(required(fields, "items", "an array", Some)?, namespace)?;
                Ok((Type::Array(Box::new(items)), json!({"type": "array", "items": layout})))
            }
            Some("map") => {
                let (values, layout) = self.add(required(fields, "values", "a map", Some)?, namespace)?;
                Ok((Type::Map(Box::new(values)), json!({"type": "map", "values": layout})))
            }
            Some(name) => self.by_name(name, namespace, Logical::of(fields)),
            None => self.add(kind, namespace),
        }
    }

    fn by_name(&self, name: &str, namespace: &str, logical: Logical) -> Result<(Type, Value), String> {
        if let Some(primitive) = PRIMITIVES.into_iter().find(|primitive| *primitive == name) {
            return Ok((Type::Primitive(primitive, logical), primitive.into()));
        }
        // Java also looks among the types that have no namespace.
        let index = self.by_full_name.get(&full_name(name, namespace)?).or_else(|| self.by_full_name.get(name));
        let index = *index.ok_or_else(|| format!("no type is named `{}`", name.escape_debug()))?;
        Ok((Type::Named(index), made_up_name(index)))
    }

    fn define(&mut self, schema: &Map<String, Value>, enclosing: &str) -> Result<(Type, Value), String> {
        let name = required(schema, "name", "a named type", Value::as_str)?;
        let name = full_name(name, schema.get("namespace").and_then(Value::as_str).unwrap_or(enclosing))?;
        let what = format!("`{}`", name.escape_debug());
        // It is named before it is read, since a record may hold itself.
        let next = self.named.len();
        let index = *self.by_full_name.entry(name.clone()).or_insert(next);
        if index == next {
            self.named.push(Type::Named(index));
        }
        let (kind, mut layout) = match schema["type"].as_str() {
            Some("fixed") => {
                let size = required(schema, "size", &what, Value::as_u64)?;
                (Type::Fixed(size, Logical::of(schema)), json!({"type": "fixed", "size": size}))
            }
            Some("enum") => {
                let texts = |list: &Value| list.as_array()?.iter().map(|text| Some(text.as_str()?.into())).collect();
                let symbols: Vec<String> = required(schema, "symbols", &what, texts)?;
                let layout = json!({"type": "enum", "symbols": Value::from_iter((0..symbols.len()).map(made_up_name))});
                (Type::Enum(symbols), layout)
            }
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let fields = required(schema, "fields", &what, Value::as_array)?.iter();
                let (fields, layouts): (_, Vec<_>) =
                    fields.map(|field| self.field(field, namespace, &what)).collect::<Result<_, _>>()?;
                (Type::Record(fields), record_layout(layouts))
            }
        };
        if index == next {
            self.named[index] = kind;
            layout["name"] = made_up_name(index);
            Ok((Type::Named(index), layout))
        } else if self.named[index] == kind {
            Ok((Type::Named(index), made_up_name(index)))
        } else {
            Err(format!("{what} is defined twice, in two ways"))
        }
    }

    fn field(&mut self, field: &Value, namespace: &str, record: &str) -> Result<(Field, Value), String> {
        let (Some(name), Some(kind)) = (field["name"].as_str(), field.get("type")) else {
            return Err(format!("each field of {record} needs a `name` and a `type`"));
        };
        let (kind, layout) = self.add(kind, namespace)?;
        Ok((Field { name: name.to_owned(), kind, default: field.get("default").cloned() }, layout))
    }
}

/// A record with a field of each of these layouts.
pub fn record_layout(layouts: Vec<Value>) -> Value {
    let field = |(index, layout)| Value::from_iter([("name", made_up_name(index)), ("type", layout)]);
    let fields = layouts.into_iter().enumerate().map(field).collect();
    Value::from_iter([("type", Value::from("record")), ("name", "all".into()), ("fields", fields)])
}

fn made_up_name(index: usize) -> Value {
    format!("n{index}").into()
}

fn full_name(name: &str, namespace: &str) -> Result<String, String> {
    if name.len() + namespace.len() > MAX_TYPE_NAME {
        return Err(format!("a type's name is longer than {MAX_TYPE_NAME} bytes"));
    }
    Ok(if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    })
}

fn required<'a, T>(
    schema: &'a Map<String, Value>,
    attribute: &str,
    owner: &str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T, String> {
    schema.get(attribute).and_then(read).ok_or_else(|| format!("{owner} has no valid `{attribute}`"))
}
